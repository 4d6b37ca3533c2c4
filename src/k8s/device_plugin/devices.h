/* SPDX-License-Identifier: Apache-2.0 */
/* devices: a node's GPUs as a device plugin offers them: whole, as replicas, or as partitions. */
#pragma once

#include "judge/budget/removal.h"

/* The GPU that a device is, or is part of; or NULL. */
const struct gpu_state *devices_find_gpu(const struct node_state *state, const char *id);
