/* SPDX-License-Identifier: Apache-2.0 */
/* InfiniBand, RoCE and EFA ports, and network interfaces. See the kernel's sysfs-class-infiniband
 * and sysfs-class-net. */
#include <inttypes.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <stdlib.h>

#include "base/json_path.h"
#include "base/match.h"
#include "base/text.h"
#include "config/expected.h"
#include "read/host/host_source.h"
#include "read/host/rdma_counters.h"

#define RDMA "sys/class/infiniband"
#define NET "sys/class/net"

enum {
    RDMA_ACTIVE = 4,
    RDMA_DISABLED = 3,
};

static bool is_listed(const struct area *area, const char *name)
{
    const json_t *ports = expected_get(area->expected, SETTING_PORTS);
    for (size_t i = 0; i < json_array_size(ports); i++)
        if (match_text(tree_text(json_array_get(ports, i), "name"), name))
            return true;
    return false;
}

static bool is_in_working_bond(const struct area *area, const char *interface)
{
    return area_has(area, NET "/%s/bonding_slave", interface) &&
           span_equals(area_text(area, NET "/%s/master/operstate", interface), "up");
}

/* The last PCI address in the device's real `path` is its function's, and `number` tells the port
 * from that function's others. A port that is not on the PCI bus has no place. */
static void set_place(struct part *port, const char *path, const char *number)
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

static void add_rdma_port(const struct area *area, const char *device, const char *number)
{
    AUTO_FREE char *name = xasprintf("%s:%s", device, number);
    AUTO_FREE char *port = xasprintf(RDMA "/%s/ports/%s", device, number);
    AUTO_FREE char *pci = xasprintf(RDMA "/%s/device", device);
    bool is_virtual = area_has(area, "%s/physfn", pci) || area_has(area, "%s/sfnum", pci) ||
                      strstr(area_link(area, RDMA "/%s", device), "/virtual/");
    if (is_virtual && !is_listed(area, name))
        return;

    struct part *part = area_add(area, PART_PORT, "%s", name);
    text_copy(part->type, sizeof part->type, span_of(is_virtual ? "virtual" : "rdma"));
    set_place(part, area_link(area, RDMA "/%s", device), number);
    struct reading state = area_number(area, "%s/state", port);
    part_put(part, VALUE_UP, (struct reading){state.known, state.value == RDMA_ACTIVE});
    text_clean(part->detail, sizeof part->detail, area_text(area, "%s/state", port));
    part_set(part, VALUE_DISABLED, area_number(area, "%s/phys_state", port).value == RDMA_DISABLED);
    part_set(part, VALUE_TRANSIENT, area_device_is_transient(area, pci));
    json_auto_t *interfaces = area_list(area, "%s/net", pci);
    for (size_t i = 0; i < json_array_size(interfaces); i++)
        if (is_in_working_bond(area, tree_string(json_array_get(interfaces, i))))
            part_set(part, VALUE_BONDED, true);

    struct span rate = area_text(area, "%s/rate", port); /* as "2.5 Gb/sec (1X SDR)" */
    uint64_t mbps = rate.at ? (uint64_t)(strtod(rate.at, NULL) * 1000) : 0;
    part_put(part, VALUE_MBPS, (struct reading){mbps > 0, mbps});
    rdma_counters_read(area, port, part);
}

/* A port of its own, and not a pod's interface, a virtual function or its representor, IP over
 * InfiniBand, or the BMC's USB link. */
static bool is_physical(const struct area *area, const char *name)
{
    if (!area_has(area, NET "/%s/device", name) || area_has(area, NET "/%s/device/physfn", name) ||
        area_has(area, NET "/%s/device/sfnum", name) || area_has(area, NET "/%s/wireless", name) ||
        strstr(area_link(area, NET "/%s", name), "/usb") ||
        area_number(area, NET "/%s/type", name).value == ARPHRD_INFINIBAND)
        return false;
    struct span role = area_text(area, NET "/%s/phys_port_name", name);
    return !span_find(role, "vf") && !span_find(role, "sf");
}

static void add_interface(const struct area *area, const char *name)
{
    bool is_virtual = !is_physical(area, name);
    if (is_virtual && !is_listed(area, name))
        return;

    struct part *part = area_add(area, PART_PORT, "%s", name);
    text_copy(part->type, sizeof part->type, span_of(is_virtual ? "virtual" : "ethernet"));
    struct reading flags = area_number(area, NET "/%s/flags", name);
    part_set(part, VALUE_DISABLED, flags.known && !(flags.value & IFF_UP));
    part_set(part, VALUE_BONDED, is_in_working_bond(area, name));

    /* A driver that does not track its link, as for the loopback, says "unknown". */
    struct span state = area_text(area, NET "/%s/operstate", name);
    text_clean(part->detail, sizeof part->detail, state);
    bool is_up = span_equals(state, "up") || span_equals(state, "unknown");
    part_put(part, VALUE_UP, (struct reading){state.at != NULL, is_up});
    if (is_up)
        part_put(part, VALUE_MBPS, area_number(area, NET "/%s/speed", name));
    if (is_virtual)
        return;

    /* A virtio or Hyper-V interface has a device of its own bus, with no class. */
    AUTO_FREE char *device = xasprintf(NET "/%s/device", name);
    const char *bus = basename(area_link(area, "%s/subsystem", device));
    part_set(part, VALUE_TRANSIENT,
             (*bus && strcmp(bus, "pci") != 0) || area_device_is_transient(area, device));

    /* Some drivers, such as nfp, leave dev_port at 0 and name their ports instead. */
    uint64_t index = area_number(area, NET "/%s/dev_port", name).value;
    struct span role = area_text(area, NET "/%s/phys_port_name", name);
    AUTO_FREE char *number =
        xasprintf("%" PRIu64 "%.*s", index, SPAN_ARGS(role.at ? role : span_of("")));
    set_place(part, area_link(area, NET "/%s", name), number);
    part_put(part, VALUE_DOWNS, area_number(area, NET "/%s/carrier_down_count", name));
    part_put(part, VALUE_ERRORS, area_number(area, NET "/%s/statistics/rx_crc_errors", name));
}

void area_read_ports(const struct area *area)
{
    json_auto_t *devices = area_list(area, RDMA);
    for (size_t i = 0; i < json_array_size(devices); i++) {
        const char *device = tree_string(json_array_get(devices, i));
        json_auto_t *ports = area_list(area, RDMA "/%s/ports", device);
        for (size_t j = 0; j < json_array_size(ports); j++)
            add_rdma_port(area, device, tree_string(json_array_get(ports, j)));
    }

    json_auto_t *interfaces = area_list(area, NET);
    for (size_t i = 0; i < json_array_size(interfaces); i++)
        add_interface(area, tree_string(json_array_get(interfaces, i)));
}
