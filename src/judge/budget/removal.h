/* SPDX-License-Identifier: Apache-2.0 */
/* removal: computes what a node's findings take out of service, and which findings first need
 * approval from the budget. It is the same for every scheduler. */
#pragma once

#include "judge/state.h"

/* Bit i stands for the state's GPU i. */
typedef uint64_t gpu_set; /* NOLINT */

/* Which faults can be handled without taking the whole node out. If it is zeroed, none can. */
struct isolatable {
    gpu_set gpus;  /* a fault of one of these GPUs: withdraw that GPU */
    bool all_gpus; /* any fault of a GPU or the driver: withdraw all GPUs */
};

struct removal_scope {
    bool node;
    bool some_gpu; /* true even if the GPU is not identified */
    gpu_set gpus;
};

struct removal {
    struct isolatable isolatable;
    struct removal_scope scope;
    struct removal_scope approved; /* only certain and granted findings; no drills */
    bool certain;                  /* there is a certain finding that is not a drill */
};

/* Returns the fault's GPU, or all GPUs for a fault of the driver. */
gpu_set fault_gpus(const struct node_state *state, const struct fault *fault);

struct removal removal_plan(const struct node_state *state, struct isolatable isolatable);

/* Whether approval for the fault must be requested from the budget. */
bool removal_needs_budget(const struct removal *removal, const struct node_state *state,
                          const struct fault *fault);

/* If the fault's approval differs from `approval`, sends `judge` an observation that changes it. */
void removal_set_approval(const struct fault *fault, enum approval approval, struct observer judge);

/* Approves each fault that needs no request of its own: another finding of its rule is already
 * granted (the budget counts nodes, not findings), or other findings take out the same things. */
void removal_approve_covered(const struct node_state *state, struct isolatable isolatable,
                             struct observer judge);

static inline gpu_set gpu_set_of(const struct node_state *state, const struct gpu_state *gpu)
{
    return gpu ? UINT64_C(1) << (gpu - state->gpus) : 0;
}
