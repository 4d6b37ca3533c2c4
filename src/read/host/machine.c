/* SPDX-License-Identifier: Apache-2.0 */
#include "read/host/machine.h"

#include "base/file.h"
#include "base/text.h"
#include "read/kernel/log_time.h"

static void read_line(const char *root, const char *name, char *out, size_t size)
{
    AUTO_FREE char *path = xasprintf("%s/%s", root, name);
    AUTO_FREE char *text = NULL;
    size_t length = 0;
    struct error ignored;
    struct span rest = span_of(file_read(path, 4096, &text, &length, &ignored) < 0 ? "" : text);
    text_clean(out, size, span_trim(span_take_field(&rest, '\n')));
}

struct machine machine_read(const char *root)
{
    static const char *const identities[] = {
        "sys/class/dmi/id/product_uuid",
        "sys/class/dmi/id/product_serial",
        "sys/firmware/devicetree/base/serial-number",
    };
    struct machine machine = {""};

    /* If we missed a reboot, we would skip the first records of the new log. Every container has
     * the host's boot id, so our own /proc is a safe fallback. */
    const char *const roots[] = {root, ""};
    for (size_t i = 0; i < ARRAY_LEN(roots) && !machine.boot_id[0]; i++)
        read_line(roots[i], "proc/sys/kernel/random/boot_id", machine.boot_id,
                  sizeof machine.boot_id);
    for (size_t i = 0; i < ARRAY_LEN(identities) && !machine.hardware_id[0]; i++)
        read_line(root, identities[i], machine.hardware_id, sizeof machine.hardware_id);

    char line[64];
    read_line(root, "proc/uptime", line, sizeof line);
    struct span uptime = span_of(line);
    int64_t ms = 0;
    if (log_time_take_seconds(&uptime, &ms))
        machine.since_boot_ms = (struct reading){true, (uint64_t)ms};
    return machine;
}
