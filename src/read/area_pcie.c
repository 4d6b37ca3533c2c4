/* SPDX-License-Identifier: Apache-2.0 */
/* The links of the GPUs, NVSwitches, NICs and NVMe drives, and of the bridges above them. See the
 * kernel's sysfs-bus-pci and sysfs-bus-pci-devices-aer. */
#include "base/text.h"
#include "base/tree.h"
#include "catalog/hardware.h"
#include "read/area.h"
#include "read/proc.h"

#define DEVICES "sys/bus/pci/devices"

enum {
    HOPS_MAX = 16,
    LANES_MAX = 32,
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
    part_put(
        part, VALUE_FATAL,
        number_after_label(area_text(area, DEVICES "/%s/aer_dev_fatal", pci), "TOTAL_ERR_FATAL"));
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

static void add_device(const struct area *area, const char *pci, bool is_virtual)
{
    uint32_t class = (uint32_t)area_number(area, DEVICES "/%s/class", pci).value;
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

void area_read_pcie(const struct area *area)
{
    json_auto_t *devices = area_list(area, DEVICES);
    bool is_virtual = area_is_virtual(area);
    for (size_t i = 0; i < json_array_size(devices); i++)
        add_device(area, tree_string(json_array_get(devices, i)), is_virtual);
}
