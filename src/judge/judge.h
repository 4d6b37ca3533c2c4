/* SPDX-License-Identifier: Apache-2.0 */
/* judge: applies one observation to a node's state under a policy, and lists the findings that
 * changed. Nothing in this folder does I/O or reads a clock. */
#pragma once

#include "config/policy.h"
#include "judge/state.h"

/* A finding changed its state or its verdict. */
struct transition {
    struct fault_key key;
    enum finding_state was, now;
    enum status status_was, status_now; /* the status that it gives its node */
    struct verdict verdict_was;
};

struct transitions {
    struct transition *items;
    size_t count;
};

/* Appends to `transitions`, which may be NULL. */
void judge_apply(struct node_state *state, const struct policy *policy,
                 const struct observation *observation, struct transitions *transitions);

/* Adds each transition of `later`, unless `changes` already has one for that finding. */
void transitions_keep_first(struct transitions *changes, const struct transitions *later);

void transitions_clear(struct transitions *transitions);

/* Whether the fault's state or verdict differs from what it was before the transition. */
bool transition_is_change(const struct transition *transition, const struct fault *fault);

/* Whether `clear` would close the fault. An empty target matches all but healthy findings. */
bool operator_command_clears(const char *target, const struct fault *fault);
