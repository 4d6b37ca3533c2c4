/* SPDX-License-Identifier: Apache-2.0 */
/* judge: the fold. A state, a policy and one observation give the next state and its
 * transitions. Nothing in this folder does I/O or reads a clock. */
#pragma once

#include "config/policy.h"
#include "judge/state.h"

/* A finding changed its state or its verdict. */
struct transition {
    struct fault_key key;
    enum finding_state was, now;
    enum status status_was, status_now; /* that it gives its node */
    struct verdict verdict_was;
};

struct transitions {
    struct transition *items;
    size_t count;
};

/* Appends to `transitions`, which may be NULL. */
void judge_apply(struct node_state *state, const struct policy *policy,
                 const struct observation *observation, struct transitions *transitions);

/* Adds those of `later` that are of a finding which `changes` does not have yet. */
void transitions_keep_first(struct transitions *changes, const struct transitions *later);

void transitions_clear(struct transitions *transitions);

/* Whether a fault differs from what it was before a transition. */
bool transition_is_change(const struct transition *transition, const struct fault *fault);
