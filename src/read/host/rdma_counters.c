/* SPDX-License-Identifier: Apache-2.0 */
/* The restricted ConnectX-7 functions of DGX and HGX B200 boards refuse every read of a counter
 * with EINVAL, and the driver logs an error each time. Each reading is made by a new process, so a
 * refusal is recorded in the state directory: a symbolic link for the port, to the boot's id. */
#include "read/host/rdma_counters.h"

#include <errno.h>
#include <unistd.h>

#include "base/text.h"

enum {
    BOOT_ID_SIZE = 48
};

/* Returns false if the read is refused. */
static bool add_counter(const struct host_source *source, const char *directory, const char *name,
                        struct reading *sum)
{
    struct reading count = host_source_number(source, "%s/counters/%s", directory, name);
    *sum = (struct reading){sum->known || count.known, sum->value + count.value};
    return count.known || errno != EINVAL;
}

/* Discards and waits are left out, because congestion also causes them. */
static bool read_counters(const struct host_source *source, const char *directory,
                          struct host_item *port)
{
    static const char *const names[] = {"symbol_error", "port_rcv_errors", "link_error_recovery",
                                        "local_link_integrity_errors",
                                        "excessive_buffer_overrun_errors"};
    struct reading downs = {0}, errors = {0};
    if (!add_counter(source, directory, "link_downed", &downs))
        return false;
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        if (!add_counter(source, directory, names[i], &errors))
            return false;
    host_item_put(port, VALUE_DOWNS, downs);
    host_item_put(port, VALUE_ERRORS, errors);
    return true;
}

void rdma_counters_read(const struct host_source *source, const char *directory,
                        struct host_item *port)
{
    char boot[BOOT_ID_SIZE], refused_in[BOOT_ID_SIZE] = "";
    struct span boot_id = host_source_text(source, "proc/sys/kernel/random/boot_id");
    text_copy(boot, sizeof boot, boot_id.at ? boot_id : span_of(""));
    AUTO_FREE char *record = xasprintf("%s/no-counters-%s", source->state_dir,
                                       port->place[0] ? port->place : port->name);
    if (readlink(record, refused_in, sizeof refused_in - 1) > 0 && strcmp(refused_in, boot) == 0)
        return;

    if (read_counters(source, directory, port))
        return;
    unlink(record);
    int unused UNUSED = symlink(boot, record); /* without it, each reading costs one refusal */
}
