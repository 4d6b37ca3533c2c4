/* SPDX-License-Identifier: Apache-2.0 */
/* totals: what became of one node under one policy: its verdicts, the times that it was out
 * or held back, and what those cost. */
#pragma once

#include "judge/budget/removal.h"
#include "judge/judge.h"

/* A time for which something was so without a break. */
struct interval {
    int64_t from_ms, until_ms; /* the second is unknown while it lasts */
    int64_t lasted_ms;
    int64_t whole_ms, single_gpu_ms; /* with all its GPUs out; and the sum for those out alone */
    bool node;                       /* at some time the whole node was out */
    json_t *causes;
};

struct intervals {
    struct interval *items;
    size_t count;
    bool open;
};

/* Zeroed at first. */
struct replay_totals {
    json_t *verdicts;
    bool has_status;
    enum status status;
    struct intervals out, held_back;

    int64_t age_ms; /* of the last look, since which these have been out */
    bool whole;
    size_t single_gpus;
    size_t gpus; /* the most that it has been seen to have */
};

/* Takes note of the state after a tick. `changes` are those since the last. */
void replay_totals_update(struct replay_totals *totals, const struct node_state *state,
                          const struct policy *policy, struct isolatable isolatable,
                          const struct transitions *changes, int64_t now_ms);

/* The node's entry in a replay's report. With `timeless`, its times are not known. The caller owns
 * the result. */
json_t *replay_totals_json(const struct replay_totals *totals, const char *name, size_t gpus,
                           bool has_no_dates);

void replay_totals_clear(struct replay_totals *totals);
