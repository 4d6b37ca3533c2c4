/* SPDX-License-Identifier: Apache-2.0 */
/* InfiniBand, RoCE and EFA ports, and network interfaces. See the kernel's sysfs-class-infiniband
 * and sysfs-class-net. */
#include <errno.h>
#include <inttypes.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/json_path.h"
#include "base/match.h"
#include "base/text.h"
#include "config/expected.h"
#include "read/host/host_source.h"

#define RDMA "sys/class/infiniband"
#define NET "sys/class/net"

enum {
    RDMA_ACTIVE = 4,
    RDMA_DISABLED = 3,
    BOOT_ID_SIZE = 48,
};

static bool is_listed(const struct host_source *source, const char *name)
{
    const json_t *ports = expected_get(source->expected, SETTING_PORTS);
    for (size_t i = 0; i < json_array_size(ports); i++)
        if (match_text(json_path_text(json_array_get(ports, i), "name"), name))
            return true;
    return false;
}

static bool is_in_working_bond(const struct host_source *source, const char *interface)
{
    return host_source_has(source, NET "/%s/bonding_slave", interface) &&
           span_equals(host_source_text(source, NET "/%s/master/operstate", interface), "up");
}

/* The last PCI address in the device's real `path` is the port's PCI function. `number` identifies
 * the port within that function. A port that is not on the PCI bus gets no place. */
static void set_place(struct host_item *port, const char *path, const char *number)
{
    for (struct span rest = span_of(path); !span_empty(rest);) {
        struct span step = span_take_field(&rest, '/');
        struct pci_address pci;
        if (!pci_address_take(&step, &pci) || !span_empty(step))
            continue;
        AUTO_FREE char *place = xasprintf("%s:%s", pci.text, number);
        text_clean(port->place, sizeof port->place, span_of(place));
    }
}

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

/* The restricted ConnectX-7 functions of DGX and HGX B200 boards refuse every read of a counter
 * with EINVAL, and the driver logs an error each time. Each reading is made by a new process, so a
 * refusal is recorded in the state directory: a symbolic link for the port, to the boot's id. */
static void read_counters_unless_refused(const struct host_source *source, const char *directory,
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

static void add_rdma_port(const struct host_source *source, const char *device, const char *number)
{
    AUTO_FREE char *name = xasprintf("%s:%s", device, number);
    AUTO_FREE char *port = xasprintf(RDMA "/%s/ports/%s", device, number);
    AUTO_FREE char *pci = xasprintf(RDMA "/%s/device", device);
    bool is_virtual = host_source_has(source, "%s/physfn", pci) ||
                      host_source_has(source, "%s/sfnum", pci) ||
                      strstr(host_source_link(source, RDMA "/%s", device), "/virtual/");
    if (is_virtual && !is_listed(source, name))
        return;

    struct host_item *item = host_source_add(source, ITEM_PORT, "%s", name);
    text_copy(item->type, sizeof item->type, span_of(is_virtual ? "virtual" : "rdma"));
    set_place(item, host_source_link(source, RDMA "/%s", device), number);
    struct reading state = host_source_number(source, "%s/state", port);
    host_item_put(item, VALUE_UP, (struct reading){state.known, state.value == RDMA_ACTIVE});
    text_clean(item->detail, sizeof item->detail, host_source_text(source, "%s/state", port));
    host_item_set(item, VALUE_DISABLED,
                  host_source_number(source, "%s/phys_state", port).value == RDMA_DISABLED);
    host_item_set(item, VALUE_TRANSIENT, host_source_device_is_transient(source, pci));
    for (char **interface = host_source_list(source, "%s/net", pci); *interface; interface++)
        if (is_in_working_bond(source, *interface))
            host_item_set(item, VALUE_BONDED, true);

    struct span rate = host_source_text(source, "%s/rate", port); /* as "2.5 Gb/sec (1X SDR)" */
    uint64_t mbps = rate.at ? (uint64_t)(strtod(rate.at, NULL) * 1000) : 0;
    host_item_put(item, VALUE_MBPS, (struct reading){mbps > 0, mbps});
    read_counters_unless_refused(source, port, item);
}

/* False for a pod's interface, a virtual function or its representor, IP over InfiniBand, and the
 * BMC's USB link. */
static bool is_physical(const struct host_source *source, const char *name)
{
    if (!host_source_has(source, NET "/%s/device", name) ||
        host_source_has(source, NET "/%s/device/physfn", name) ||
        host_source_has(source, NET "/%s/device/sfnum", name) ||
        host_source_has(source, NET "/%s/wireless", name) ||
        strstr(host_source_link(source, NET "/%s", name), "/usb") ||
        host_source_number(source, NET "/%s/type", name).value == ARPHRD_INFINIBAND)
        return false;
    struct span role = host_source_text(source, NET "/%s/phys_port_name", name);
    return !span_find(role, "vf") && !span_find(role, "sf");
}

static void add_interface(const struct host_source *source, const char *name)
{
    bool is_virtual = !is_physical(source, name);
    if (is_virtual && !is_listed(source, name))
        return;

    struct host_item *item = host_source_add(source, ITEM_PORT, "%s", name);
    text_copy(item->type, sizeof item->type, span_of(is_virtual ? "virtual" : "ethernet"));
    struct reading flags = host_source_number(source, NET "/%s/flags", name);
    host_item_set(item, VALUE_DISABLED, flags.known && !(flags.value & IFF_UP));
    host_item_set(item, VALUE_BONDED, is_in_working_bond(source, name));

    /* A driver that does not track its link, as for the loopback, says "unknown". */
    struct span state = host_source_text(source, NET "/%s/operstate", name);
    text_clean(item->detail, sizeof item->detail, state);
    bool is_up = span_equals(state, "up") || span_equals(state, "unknown");
    host_item_put(item, VALUE_UP, (struct reading){state.at != NULL, is_up});
    if (is_up)
        host_item_put(item, VALUE_MBPS, host_source_number(source, NET "/%s/speed", name));
    if (is_virtual)
        return;

    /* A virtio or Hyper-V interface has a device of its own bus, with no class. */
    AUTO_FREE char *device = xasprintf(NET "/%s/device", name);
    const char *bus = basename(host_source_link(source, "%s/subsystem", device));
    host_item_set(item, VALUE_TRANSIENT,
                  (*bus && strcmp(bus, "pci") != 0) ||
                      host_source_device_is_transient(source, device));

    /* Some drivers, such as nfp, leave dev_port at 0 and name their ports instead. */
    uint64_t index = host_source_number(source, NET "/%s/dev_port", name).value;
    struct span role = host_source_text(source, NET "/%s/phys_port_name", name);
    AUTO_FREE char *number =
        xasprintf("%" PRIu64 "%.*s", index, SPAN_ARGS(role.at ? role : span_of("")));
    set_place(item, host_source_link(source, NET "/%s", name), number);
    host_item_put(item, VALUE_DOWNS,
                  host_source_number(source, NET "/%s/carrier_down_count", name));
    host_item_put(item, VALUE_ERRORS,
                  host_source_number(source, NET "/%s/statistics/rx_crc_errors", name));
}

void host_source_read_ports(const struct host_source *source)
{
    for (char **device = host_source_list(source, RDMA); *device; device++)
        for (char **port = host_source_list(source, RDMA "/%s/ports", *device); *port; port++)
            add_rdma_port(source, *device, *port);
    for (char **interface = host_source_list(source, NET); *interface; interface++)
        add_interface(source, *interface);
}
