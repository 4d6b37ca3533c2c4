/* SPDX-License-Identifier: Apache-2.0 */
/* pool: simulates the budget, which normally counts marks in the scheduler. Here counting takes no
 * time, so nodes do not race, and a free place in the budget is used at once. */
#pragma once

#include "judge/budget/budget.h"
#include "judge/budget/removal.h"

/* Set mark_count.pool and mark_count.by_rule, and zero the other fields. */
struct pool {
    struct mark_count mark_count;
    uint64_t releases; /* incremented when a place in the budget becomes free */
};

/* One node of a pool. Set `pool`, and zero the other fields. */
struct pool_member {
    struct pool *pool;
    json_t *rules; /* the rules under which the node counts against the budget */
    bool is_waiting;
};

/* Approves or holds back each of the node's findings, and sends the results to `judge`. */
void pool_member_review(struct pool_member *member, const struct node_state *state,
                        struct share share, struct isolatable isolatable, struct observer judge);

/* Frees the node's place in the budget, if it has one, and the member's memory. */
void pool_member_leave(struct pool_member *member);
