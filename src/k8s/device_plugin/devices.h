/* SPDX-License-Identifier: Apache-2.0 */
/* devices: a node's GPUs as a device plugin offers them: whole, as replicas, or as partitions. */
#pragma once

#include "judge/budget/removal.h"

/* The GPU that a device is, or is part of; or NULL. */
const struct gpu_state *devices_find_gpu(const struct node_state *state, const char *id);

/* The GPUs that we see well enough to call fit, whatever the vendor's plugin says. */
gpu_set devices_vouched_for(const struct node_state *state);

/* Compares what a scheduler may hand out with the GPUs that are fit. Returns the rule that is
 * broken, with its evidence; or NULL. */
const struct rule *devices_audit(const struct node_state *state, uint64_t capacity,
                                 uint64_t allocatable, char evidence[EVIDENCE_SIZE]);
