/* SPDX-License-Identifier: Apache-2.0 */
/* inventory: the GPUs that a watched node has had. It compares their number, because addresses can
 * change from one boot to the next. */
#pragma once

#include "judge/step.h"

struct shortfall {
    size_t had, count;
    struct pci_address missing[GPUS_MAX]; /* `count` of them, if `named` */
    bool named;
};

size_t inventory_size(const struct node_state *state);

/* Compares the inventory with a snapshot that found `found` GPUs, and adds any new GPUs to it. Call
 * it before the snapshot's UUIDs are copied to the state. */
struct shortfall inventory_compare(const struct judge_step *step, size_t found);

/* Accepts the present GPUs and other hardware as what the node should have. */
void inventory_accept(const struct judge_step *step);
