/* SPDX-License-Identifier: Apache-2.0 */
/* The links of the GPUs, their switches, NICs and NVMe drives, and of the bridges above them. See
 * the kernel's sysfs-bus-pci and sysfs-bus-pci-devices-aer. */
#include <inttypes.h>
#include <linux/pci_regs.h>
#include <sys/param.h>

#include "base/text.h"
#include "catalog/gpu/vendor.h"
#include "catalog/hardware.h"
#include "read/host/host_source.h"
#include "read/host/proc.h"

#define DEVICES "sys/bus/pci/devices"

enum {
    HOPS_MAX = 16,
    LANES_MAX = 32,
    CLASS_BRIDGE = 0x0604,
    IDLE_GIGATRANSFERS_MAX = 5, /* a GPU that saves power drops its link to generation 1 or 2 */
};

bool host_source_device_is_transient(const struct host_source *source, const char *directory)
{
    return device_is_transient((uint32_t)host_source_number(source, "%s/vendor", directory).value,
                               (uint32_t)host_source_number(source, "%s/device", directory).value,
                               (uint32_t)host_source_number(source, "%s/class", directory).value);
}

/* A virtual machine, or a device that is asleep or gone, gives 0 or all ones. */
static struct reading read_lanes(const struct host_source *source, const char *pci,
                                 const char *attribute)
{
    struct reading lanes = host_source_number(source, DEVICES "/%s/%s", pci, attribute);
    return lanes.value > 0 && lanes.value <= LANES_MAX ? lanes : (struct reading){0};
}

static struct reading read_own_fatal(const struct host_source *source, const char *pci)
{
    return number_after_label(host_source_text(source, DEVICES "/%s/aer_dev_fatal", pci),
                              "TOTAL_ERR_FATAL");
}

static struct host_item *add_hop(const struct host_source *source, const char *device,
                                 const char *type, const char *pci, uint64_t hop)
{
    struct host_item *item = host_source_add(source, ITEM_LINK, "%s", device);
    text_copy(item->type, sizeof item->type, span_of(type));
    text_copy(item->place, sizeof item->place, span_of(pci));
    host_item_set(item, VALUE_HOP, hop);
    host_item_set(item, VALUE_IDS,
                  host_source_number(source, DEVICES "/%s/vendor", pci).value << 16 |
                      host_source_number(source, DEVICES "/%s/device", pci).value);
    host_item_put(item, VALUE_LANES, read_lanes(source, pci, "current_link_width"));
    host_item_put(item, VALUE_MAX_LANES, read_lanes(source, pci, "max_link_width"));
    if (!hop) /* a bridge's count is a separate item */
        host_item_put(item, VALUE_FATAL, read_own_fatal(source, pci));
    host_item_put(
        item, VALUE_CORRECTED,
        number_after_label(host_source_text(source, DEVICES "/%s/aer_dev_correctable", pci),
                           "TOTAL_ERR_COR"));
    return item;
}

/* The device's real path names each bridge, from the root down. */
static void add_bridges(const struct host_source *source, const char *device, const char *type)
{
    struct pci_address path[HOPS_MAX];
    size_t count = 0;
    for (struct span rest = span_of(host_source_link(source, DEVICES "/%s", device));
         !span_empty(rest) && count < HOPS_MAX;) {
        struct span step = span_take_field(&rest, '/');
        count += !span_empty(rest) && pci_address_take(&step, &path[count]) && span_empty(step);
    }
    for (size_t hop = 1; hop <= count; hop++)
        add_hop(source, device, type, path[count - hop].text, hop);
}

/* The speed of a link with all its lanes is left out, since it changes with every job. */
static void read_gpu_speed(const struct host_source *source, struct host_item *gpu)
{
    if (host_item_number(gpu, VALUE_LANES) >= host_item_number(gpu, VALUE_MAX_LANES))
        return;
    struct reading speed = host_source_number(source, DEVICES "/%s/current_link_speed", gpu->place);
    host_item_put(gpu, VALUE_SLOWED,
                  (struct reading){speed.known, speed.value <= IDLE_GIGATRANSFERS_MAX});
}

static uint32_t read_class(const struct host_source *source, const char *pci)
{
    return (uint32_t)host_source_number(source, DEVICES "/%s/class", pci).value;
}

static void add_device(const struct host_source *source, const char *pci, uint32_t class,
                       bool is_virtual)
{
    if (!device_type(ANY_PCI_VENDOR, class)) /* most devices are of no class that we check */
        return;
    uint32_t pci_id = (uint32_t)host_source_number(source, DEVICES "/%s/vendor", pci).value;
    const char *type = device_type(pci_id, class);
    if (!type || host_source_has(source, DEVICES "/%s/physfn", pci))
        return;

    AUTO_FREE char *directory = xasprintf(DEVICES "/%s", pci);
    struct host_item *item = add_hop(source, pci, type, pci, 0);
    host_item_set(item, VALUE_TRANSIENT, host_source_device_is_transient(source, directory));
    const char *driver = basename(host_source_link(source, "%s/driver", directory));
    const struct gpu_vendor *vendor = gpu_vendor_of_pci_id(pci_id);
    host_item_set(item, VALUE_BOUND,
                  !*driver || (vendor && span_starts(span_of(driver), vendor->driver)));
    host_item_set(item, VALUE_UP, *driver != '\0');
    host_item_set(item, VALUE_VIRTUAL, is_virtual);
    if (strcmp(type, "gpu") == 0)
        read_gpu_speed(source, item);
    add_bridges(source, pci, type);
}

/* After a fatal error the kernel resets every device under the bridge. A device is enabled again
 * only if its driver recovers. A device that is gone reads as all ones. */
static bool is_turned_on(const struct host_source *source, const char *pci)
{
    uint8_t config[PCI_STATUS];
    return host_source_bytes(source, config, sizeof config, DEVICES "/%s/config", pci) &&
           config[PCI_COMMAND] != UINT8_MAX && (config[PCI_COMMAND] & PCI_COMMAND_MEMORY);
}

struct subtree {
    uint64_t first_bus, last_bus;
    size_t devices, turned_on;
};

/* The bridge's own range also has the buses of devices that have gone. */
static struct subtree read_subtree(const struct host_source *source, char **all, const char *bridge)
{
    struct subtree under = {
        host_source_number(source, DEVICES "/%s/secondary_bus_number", bridge).value ?: UINT8_MAX,
        host_source_number(source, DEVICES "/%s/subordinate_bus_number", bridge).value};
    AUTO_FREE char *step = xasprintf("/%s/", bridge);
    for (; *all; all++) {
        const char *pci = *all;
        if (!strstr(host_source_link(source, DEVICES "/%s", pci), step))
            continue;
        under.first_bus = MIN(under.first_bus, pci_bus_number(pci));
        under.last_bus = MAX(under.last_bus, pci_bus_number(pci));
        if (read_class(source, pci) >> 8 == CLASS_BRIDGE ||
            host_source_has(source, DEVICES "/%s/physfn", pci))
            continue;
        under.devices++;
        under.turned_on += is_turned_on(source, pci);
    }
    return under;
}

/* The kernel does not read a card's own fatal error, so only its root port counts that. */
static void add_fatal_count(const struct host_source *source, char **all, const char *bridge)
{
    uint64_t own = read_own_fatal(source, bridge).value;
    uint64_t total =
        host_source_number(source, DEVICES "/%s/aer_rootport_total_err_fatal", bridge).value;
    if (!own && !total)
        return;
    struct subtree under = read_subtree(source, all, bridge);
    struct host_item *item = host_source_add_counter(
        source, COUNTER_PCIE_FATAL, bridge, MAX(own, total),
        "%s counts %" PRIu64 " since the boot; %zu of %zu device%s under it turned on again",
        total > own ? "aer_rootport_total_err_fatal" : "aer_dev_fatal", MAX(own, total),
        under.turned_on, under.devices, plural(under.devices));
    host_item_set(item, VALUE_UP, under.devices && under.turned_on == under.devices);
    if (total) {
        host_item_set(item, VALUE_FIRST_BUS, under.first_bus);
        host_item_set(item, VALUE_LAST_BUS, under.last_bus);
    }
}

void host_source_read_pcie(const struct host_source *source)
{
    char **all = host_source_list(source, DEVICES);
    bool is_virtual = host_source_is_virtual(source);
    AUTO_FREE char **bridges = NULL;
    size_t bridge_count = 0;
    for (char **pci = all; *pci; pci++) {
        uint32_t class = read_class(source, *pci);
        if (class >> 8 == CLASS_BRIDGE) {
            bridges = xgrow(bridges, bridge_count, sizeof *bridges);
            bridges[bridge_count++] = *pci;
        } else {
            add_device(source, *pci, class, is_virtual);
        }
    }
    /* A root port comes after the bridges under it, whose findings include some of its count. */
    while (bridge_count)
        add_fatal_count(source, all, bridges[--bridge_count]);
}
