/* SPDX-License-Identifier: Apache-2.0 */
/* removal: what a node's findings take out of service, and which of them must first ask the
 * budget. It is the same for every scheduler. */
#pragma once

#include "judge/state.h"

/* Bit i stands for the state's GPU i. */
typedef uint64_t gpu_set; /* NOLINT */

/* Which faults can be dealt with short of taking the whole node out. Zeroed, none can. */
struct isolatable {
    gpu_set gpus;  /* those of these GPUs, each by withdrawing it alone */
    bool all_gpus; /* any of the GPUs or their driver, by withdrawing them all */
};

struct removal_scope {
    bool node;
    bool some_gpu; /* whether or not it is known which */
    gpu_set gpus;
};

struct removal {
    struct isolatable isolatable;
    struct removal_scope scope;
    struct removal_scope approved; /* of the certain and the granted alone, and no drill */
    bool certain;                  /* there is such a finding */
};

/* Its own GPU, or all of them if it is the driver's. */
gpu_set fault_gpus(const struct node_state *state, const struct fault *fault);

struct removal removal_plan(const struct node_state *state, struct isolatable isolatable);

/* Whether the fault should ask the budget for a place. */
bool removal_asks_for(const struct removal *removal, const struct node_state *state,
                      const struct fault *fault);

/* Gives `judge` the observation that changes the fault's clearance, if it differs. */
void removal_set_approval(const struct fault *fault, enum approval approval, struct observer judge);

/* The same for each fault that needs no place of its own. The budget counts nodes, so a place under
 * a rule serves all of the node's findings of it. */
void removal_clear_without_asking(const struct node_state *state, struct isolatable isolatable,
                                  struct observer judge);

static inline gpu_set gpu_set_of(const struct node_state *state, const struct gpu_state *gpu)
{
    return gpu ? UINT64_C(1) << (gpu - state->gpus) : 0;
}
