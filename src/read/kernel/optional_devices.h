/* SPDX-License-Identifier: Apache-2.0 */
/* optional_devices: whether the node needs a device that a kernel message names. It can work
 * without a remote volume, which is usually one tenant's, and without a graphics adapter. sysfs
 * knows best. For a saved log, or a device that has gone, there is only what earlier lines said. */
#pragma once

#include "base/span.h"

enum {
    OPTIONAL_DEVICES_MAX = 64
};

/* Those that one node's log has shown to be optional, by their names' hashes. Zeroed at first. */
struct optional_devices {
    uint32_t hashes[OPTIONAL_DEVICES_MAX];
    size_t next; /* the place of the oldest */
};

/* `name` is a block device, an NVMe controller, a SCSI host's number or a PCI address. */
void optional_devices_set(struct optional_devices *known, struct span name, bool is_optional);

/* `root` has the node's /sys, and is NULL for a saved log. */
bool optional_devices_has(const struct optional_devices *known, const char *root, struct span name);
