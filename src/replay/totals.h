/* SPDX-License-Identifier: Apache-2.0 */
/* totals: collects the results for one node under one policy: its verdicts, the intervals in which
 * it was out of service or held back, and their cost. */
#pragma once

#include "judge/budget/removal.h"
#include "judge/judge.h"
#include "replay/record.h"

/* A continuous period in which the node was out of service, or held back. */
struct interval {
    int64_t from_ms, until_ms; /* until_ms is TIME_UNKNOWN while the interval is open */
    int64_t lasted_ms;
    int64_t whole_ms, single_gpu_ms; /* time with all GPUs out; GPU time of those out singly */
    bool node;                       /* the whole node was out at some point */
    json_t *causes;
};

struct intervals {
    struct interval *items;
    size_t count;
    bool open;
};

/* Set `verdicts` to an empty list and `status` to the first status, and zero the other fields. */
struct replay_totals {
    json_t *verdicts;
    enum status status;
    struct intervals out, held_back;

    int64_t age_ms; /* at the last update; the next two fields say what was out then */
    bool whole;
    size_t single_gpus;
    size_t gpus; /* the largest number seen */
};

/* Call this after each tick. `changes` are the transitions since the previous call. */
void replay_totals_update(struct replay_totals *totals, const struct node_state *state,
                          const struct policy *policy, struct isolatable isolatable,
                          const struct transitions *changes, int64_t now_ms);

/* Returns the node's entry for the report. The caller owns it. */
json_t *replay_totals_json(const struct replay_totals *totals, const struct record *record);

void replay_totals_clear(struct replay_totals *totals);
