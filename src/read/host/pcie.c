/* SPDX-License-Identifier: Apache-2.0 */
/* The links of the GPUs, NVSwitches, NICs and NVMe drives, and of the bridges above them. See the
 * kernel's sysfs-bus-pci and sysfs-bus-pci-devices-aer. */
#include <inttypes.h>
#include <linux/pci_regs.h>
#include <sys/param.h>

#include "base/json_path.h"
#include "base/text.h"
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

bool area_device_is_transient(const struct area *area, const char *directory)
{
    return device_is_transient((uint32_t)area_number(area, "%s/vendor", directory).value,
                               (uint32_t)area_number(area, "%s/device", directory).value,
                               (uint32_t)area_number(area, "%s/class", directory).value);
}

/* A virtual machine, or a device that is asleep or gone, gives 0 or all ones. */
static struct reading read_lanes(const struct area *area, const char *pci, const char *attribute)
{
    struct reading lanes = area_number(area, DEVICES "/%s/%s", pci, attribute);
    return lanes.value > 0 && lanes.value <= LANES_MAX ? lanes : (struct reading){0};
}

static struct reading read_own_fatal(const struct area *area, const char *pci)
{
    return number_after_label(area_text(area, DEVICES "/%s/aer_dev_fatal", pci), "TOTAL_ERR_FATAL");
}

static struct part *add_hop(const struct area *area, const char *device, const char *type,
                            const char *pci, uint64_t hop)
{
    struct part *part = area_add(area, PART_LINK, "%s", device);
    text_copy(part->type, sizeof part->type, span_of(type));
    text_copy(part->place, sizeof part->place, span_of(pci));
    part_set(part, VALUE_HOP, hop);
    part_set(part, VALUE_IDS,
             area_number(area, DEVICES "/%s/vendor", pci).value << 16 |
                 area_number(area, DEVICES "/%s/device", pci).value);
    part_put(part, VALUE_LANES, read_lanes(area, pci, "current_link_width"));
    part_put(part, VALUE_MAX_LANES, read_lanes(area, pci, "max_link_width"));
    if (!hop) /* a bridge's count is a part of its own */
        part_put(part, VALUE_FATAL, read_own_fatal(area, pci));
    part_put(part, VALUE_CORRECTED,
             number_after_label(area_text(area, DEVICES "/%s/aer_dev_correctable", pci),
                                "TOTAL_ERR_COR"));
    return part;
}

/* The device's real path names each bridge, from the root down. */
static void add_bridges(const struct area *area, const char *device, const char *type)
{
    struct pci_address path[HOPS_MAX];
    size_t count = 0;
    for (struct span rest = span_of(area_link(area, DEVICES "/%s", device));
         !span_empty(rest) && count < HOPS_MAX;) {
        struct span step = span_take_field(&rest, '/');
        count += !span_empty(rest) && pci_address_take(&step, &path[count]) && span_empty(step);
    }
    for (size_t hop = 1; hop <= count; hop++)
        add_hop(area, device, type, path[count - hop].text, hop);
}

/* The speed of a link with all its lanes is left out, since it changes with every job. */
static void read_gpu_speed(const struct area *area, struct part *gpu)
{
    if (part_number(gpu, VALUE_LANES) >= part_number(gpu, VALUE_MAX_LANES))
        return;
    struct reading speed = area_number(area, DEVICES "/%s/current_link_speed", gpu->place);
    part_put(gpu, VALUE_SLOWED,
             (struct reading){speed.known, speed.value <= IDLE_GIGATRANSFERS_MAX});
}

static uint32_t read_class(const struct area *area, const char *pci)
{
    return (uint32_t)area_number(area, DEVICES "/%s/class", pci).value;
}

static void add_device(const struct area *area, const char *pci, uint32_t class, bool is_virtual)
{
    if (!device_type(VENDOR_NVIDIA, class)) /* most are neither, and need no second read */
        return;
    const char *type =
        device_type((uint32_t)area_number(area, DEVICES "/%s/vendor", pci).value, class);
    if (!type || area_has(area, DEVICES "/%s/physfn", pci))
        return;

    AUTO_FREE char *directory = xasprintf(DEVICES "/%s", pci);
    struct part *part = add_hop(area, pci, type, pci, 0);
    part_set(part, VALUE_TRANSIENT, area_device_is_transient(area, directory));
    const char *driver = basename(area_link(area, "%s/driver", directory));
    part_set(part, VALUE_BOUND, !*driver || span_starts(span_of(driver), "nvidia"));
    part_set(part, VALUE_UP, *driver != '\0');
    part_set(part, VALUE_VIRTUAL, is_virtual);
    if (strcmp(type, "gpu") == 0)
        read_gpu_speed(area, part);
    add_bridges(area, pci, type);
}

/* After a fatal error the kernel resets all that is under the bridge, and only a driver that
 * recovers turns its device on again. A device that is gone reads as all ones. */
static bool is_turned_on(const struct area *area, const char *pci)
{
    uint8_t config[PCI_STATUS];
    return area_bytes(area, config, sizeof config, DEVICES "/%s/config", pci) &&
           config[PCI_COMMAND] != UINT8_MAX && (config[PCI_COMMAND] & PCI_COMMAND_MEMORY);
}

struct subtree {
    uint64_t first_bus, last_bus;
    size_t devices, turned_on;
};

/* The bridge's own range also has the buses of devices that have gone. */
static struct subtree read_subtree(const struct area *area, const json_t *all, const char *bridge)
{
    struct subtree under = {area_number(area, DEVICES "/%s/secondary_bus_number", bridge).value
                                ?: UINT8_MAX,
                            area_number(area, DEVICES "/%s/subordinate_bus_number", bridge).value};
    AUTO_FREE char *step = xasprintf("/%s/", bridge);
    for (size_t i = 0; i < json_array_size(all); i++) {
        const char *pci = tree_string(json_array_get(all, i));
        if (!strstr(area_link(area, DEVICES "/%s", pci), step))
            continue;
        under.first_bus = MIN(under.first_bus, pci_bus_number(pci));
        under.last_bus = MAX(under.last_bus, pci_bus_number(pci));
        if (read_class(area, pci) >> 8 == CLASS_BRIDGE || area_has(area, DEVICES "/%s/physfn", pci))
            continue;
        under.devices++;
        under.turned_on += is_turned_on(area, pci);
    }
    return under;
}

/* The kernel does not ask a card about its own fatal error, so only its root port counts that. */
static void add_fatal_count(const struct area *area, const json_t *all, const char *bridge)
{
    uint64_t own = read_own_fatal(area, bridge).value;
    uint64_t total = area_number(area, DEVICES "/%s/aer_rootport_total_err_fatal", bridge).value;
    if (!own && !total)
        return;
    struct subtree under = read_subtree(area, all, bridge);
    struct part *part = area_add_counter(
        area, COUNTER_PCIE_FATAL, bridge, MAX(own, total),
        "%s counts %" PRIu64 " since the boot; %zu of %zu device%s under it turned on again",
        total > own ? "aer_rootport_total_err_fatal" : "aer_dev_fatal", MAX(own, total),
        under.turned_on, under.devices, plural(under.devices));
    part_set(part, VALUE_UP, under.devices && under.turned_on == under.devices);
    if (total) {
        part_set(part, VALUE_FIRST_BUS, under.first_bus);
        part_set(part, VALUE_LAST_BUS, under.last_bus);
    }
}

void area_read_pcie(const struct area *area)
{
    json_auto_t *all = area_list(area, DEVICES), *bridges = json_array();
    bool is_virtual = area_is_virtual(area);
    for (size_t i = 0; i < json_array_size(all); i++) {
        const char *pci = tree_string(json_array_get(all, i));
        uint32_t class = read_class(area, pci);
        if (class >> 8 == CLASS_BRIDGE)
            json_array_append(bridges, json_array_get(all, i));
        else
            add_device(area, pci, class, is_virtual);
    }
    /* A root port comes after the bridges under it, whose findings account for some of its count.
     */
    for (size_t i = json_array_size(bridges); i-- > 0;)
        add_fatal_count(area, all, tree_string(json_array_get(bridges, i)));
}
