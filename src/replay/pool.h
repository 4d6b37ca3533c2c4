/* SPDX-License-Identifier: Apache-2.0 */
/* pool: stands in for the scheduler's ledger. A count takes no time here, so no two nodes
 * race, and a place that falls free is taken at once. */
#pragma once

#include "judge/budget/budget.h"
#include "judge/budget/removal.h"

/* Set census.pool and census.by_rule, and zero the rest. */
struct pool {
    struct mark_count mark_count;
    uint64_t releases; /* rises when a place falls free */
};

/* One node's part in it. Set `pool`, and zero the rest. */
struct pool_member {
    struct pool *pool;
    json_t *rules; /* under which it has a place */
    bool is_waiting;
};

/* Gives `judge` what the budget says of each of the node's findings. */
void pool_member_review(struct pool_member *member, const struct node_state *state,
                        struct share share, struct isolatable isolatable, struct observer judge);

/* Gives up its place, if it has one. */
void pool_member_leave(struct pool_member *member);

void pool_member_clear(struct pool_member *member);
