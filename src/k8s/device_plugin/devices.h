/* SPDX-License-Identifier: Apache-2.0 */
/* devices: a node's GPUs as a device plugin offers them: whole, as replicas, or as partitions. */
#pragma once

#include <jansson.h>

#include "judge/budget/removal.h"

/* Returns the GPU for a device id, or NULL. The id is the UUID of a GPU or partition, which "::"
 * and a replica's number may follow. On GKE it is the name of the GPU's device file, which "/" and
 * a partition or replica may follow. */
const struct gpu_state *devices_find_gpu(const struct node_state *state, const char *id);

/* Adds up capacity and allocatable over all GPU resources. `node` may be NULL. */
struct device_count_seen node_count_devices(const json_t *node);
