/* SPDX-License-Identifier: Apache-2.0 */
/* bus: the GPUs that sysfs shows, and what else a snapshot needs from the filesystem. None
 * of these reads touches a device, so none can hang on one. */
#pragma once

#include "model/gpu_snapshot.h"

/* Fills in the snapshot's bus, device files and modules from the directory that holds sys/. */
void bus_snapshot(const char *root, struct gpu_snapshot *snapshot);

/* Returns the vendor of the node's GPUs. We assume that a node has only one. */
enum gpu_vendor_id bus_vendor(const char *root);

/* Whether the GPUs of an earlier snapshot are still there and bound as they were, and the driver
 * lists no other. It costs far less than a new snapshot. */
bool bus_is_unchanged(const char *root, const struct gpu_snapshot *snapshot);
