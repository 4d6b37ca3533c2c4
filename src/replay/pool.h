/* SPDX-License-Identifier: Apache-2.0 */
/* pool: stands in for the scheduler's ledger. A count takes no time here, so no two nodes
 * race, and a place that falls free is taken at once. */
#pragma once

#include "judge/budget/budget.h"
#include "judge/budget/removal.h"

/* Set census.pool and census.by_rule, and zero the rest. */
struct pool {
    struct census census;
    uint64_t releases; /* rises when a place falls free */
};

/* One node's part in it. Set `pool`, and zero the rest. */
struct seat {
    struct pool *pool;
    json_t *rules; /* under which it has a place */
    bool waits;
};

/* Gives `judge` what the budget says of each of the node's findings. */
void seat_review(struct seat *seat, const struct node_state *state, struct share share,
                 struct confinement confinement, struct observer judge);

/* Gives up its place, if it has one. */
void seat_leave(struct seat *seat);

void seat_clear(struct seat *seat);
