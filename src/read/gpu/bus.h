/* SPDX-License-Identifier: Apache-2.0 */
/* bus: the GPUs that sysfs shows, and what else a survey needs from the filesystem. None
 * of these reads touches a device, so none can hang on one. */
#pragma once

#include "model/gpu_snapshot.h"

/* Fills in the survey's bus, device files and modules from the directory that holds sys/. */
void bus_snapshot(const char *root, struct gpu_snapshot *snapshot);

/* Whether the GPUs of an earlier survey are still there and bound as they were, and the driver
 * lists no other. It costs far less than a new survey. */
bool bus_is_unchanged(const char *root, const struct gpu_snapshot *snapshot);
