/* SPDX-License-Identifier: Apache-2.0 */
/* optional_devices: decides whether the node can work without a device that a kernel message names.
 * Remote volumes, which usually belong to one tenant, and graphics adapters are optional. sysfs
 * decides where it can. For a saved log, or a device that is gone, earlier log lines decide. */
#pragma once

#include "base/span.h"

enum {
    OPTIONAL_DEVICES_MAX = 64
};

/* The hashed names of the devices that a node's log has shown to be optional. Zero it at first. */
struct optional_devices {
    uint32_t hashes[OPTIONAL_DEVICES_MAX];
    size_t next; /* the index of the oldest, which is overwritten next */
};

/* `name` is a block device, an NVMe controller, a SCSI host's number or a PCI address. */
void optional_devices_set(struct optional_devices *known, struct span name, bool is_optional);

/* `root` is the directory that has the node's /sys, or NULL for a saved log. */
bool optional_devices_has(const struct optional_devices *known, const char *root, struct span name);
