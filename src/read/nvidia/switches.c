/* SPDX-License-Identifier: Apache-2.0 */
/* Finds whether this node manages NVSwitches, and so must run Fabric Manager. */
#include "base/text.h"
#include "read/host/host_source.h"
#include "read/host/proc.h"
#include "read/nvidia/reader.h"

#define DRIVERS "sys/bus/pci/drivers"
#define DEVICES "sys/bus/pci/devices"

/* In a function's vital product data. NVIDIA's nvidia-fabricmanager-start.sh looks for it too. */
#define BRIDGE_MARK "SW_MNG"

enum {
    VENDOR_MELLANOX = 0x15b3,
    CLASS_INFINIBAND = 0x020700,
};

enum switches {
    SWITCHES_NONE,          /* or in separately managed trays, as with GB200 and GB300 */
    SWITCHES_ON_BUS,        /* up to HGX H200, they are PCI devices of NVIDIA's driver */
    SWITCHES_BEHIND_BRIDGE, /* on HGX B200 and B300, functions of a ConnectX card manage them */
};

/* From the driver's g_nv_name_released.h. GB200 is 0x2941, and GB300 is 0x31c2. */
static const uint64_t bridged_gpus[] = {
    0x2901, /* B200 */
    0x3182, /* B300 */
};

static enum switches find_switches(const struct host_source *source)
{
    for (char **name = host_source_list(source, DRIVERS "/nvidia-nvswitch"); *name; name++)
        if (is_digit(**name))
            return SWITCHES_ON_BUS;

    for (char **pci = host_source_list(source, DRIVERS "/nvidia"); *pci; pci++) {
        uint64_t id = host_source_number(source, DEVICES "/%s/device", *pci).value;
        for (size_t i = 0; i < ARRAY_LEN(bridged_gpus); i++)
            if (id == bridged_gpus[i])
                return SWITCHES_BEHIND_BRIDGE;
    }
    return SWITCHES_NONE;
}

/* Reads from each card's firmware, which is slow. Only root may read the data. If it cannot be
 * read, we assume that a physical machine has the bridge. A guest may have only network cards. */
static bool has_bridge(const struct host_source *source)
{
    bool has_unread = false;
    for (char **pci = host_source_list(source, DEVICES); *pci; pci++) {
        if (host_source_number(source, DEVICES "/%s/class", *pci).value != CLASS_INFINIBAND ||
            host_source_number(source, DEVICES "/%s/vendor", *pci).value != VENDOR_MELLANOX ||
            host_source_has(source, DEVICES "/%s/physfn", *pci))
            continue;
        text_format(source->shared->at, sizeof source->shared->at, DEVICES "/%s/vpd", *pci);
        struct span data = proc_read(source->root, source->shared->at);
        if (span_find(data, BRIDGE_MARK))
            return true;
        has_unread |= span_empty(data);
    }
    return has_unread && !host_source_is_virtual(source);
}

/* Without a bridge, another machine runs Fabric Manager, such as the host of a guest. */
bool switches_need_manager(const struct host_source *source, bool is_thorough)
{
    enum switches switches = find_switches(source);
    return switches == SWITCHES_BEHIND_BRIDGE ? !is_thorough || has_bridge(source)
                                              : switches == SWITCHES_ON_BUS;
}
