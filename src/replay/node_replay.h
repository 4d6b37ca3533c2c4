/* SPDX-License-Identifier: Apache-2.0 */
/* node_replay: replays one node's record under one policy. A history omits the ticks and repeated
 * readings that had no effect under the recorded policy. They may have an effect under another
 * policy, so this adds them back where they could matter. */
#pragma once

#include "judge/budget/budget.h"
#include "replay/cursor.h"
#include "replay/filter.h"
#include "replay/totals.h"

/* Simulates the budget, which normally counts marks in the scheduler. Here counting takes no time,
 * so nodes do not race, and a free place in the budget is used at once. */
struct pool {
    struct mark_count mark_count;
    uint64_t releases; /* incremented when a place in the budget becomes free */
};

/* The last stored reading of a source. It is valid until the next stored reading. */
struct last_reading {
    json_t *text; /* NULL if there is none */
    int64_t since_age_ms, taken_age_ms, tried_age_ms;
};

struct node_replay {
    struct replay_cursor cursor;
    struct replay_filter filter;
    struct replay_totals totals;
    struct node_state *state;
    struct transitions changes;
    struct last_reading readings[SOURCE_COUNT];

    struct pool *pool;
    json_t *counted_rules; /* the rules under which the node counts against the budget */
    bool is_waiting;       /* for a place in the budget */

    struct replay_time now;
    int64_t first_ms;
    bool after_tick;       /* the last step was a tick, so the agent ran until the next tick */
    bool adopts_marks;     /* there was no saved state, so the scheduler's marks are adopted */
    bool approval_changed; /* since the last tick */
    int64_t wake_ms;       /* when a place in the budget became free; or TIME_UNKNOWN */

    int64_t due_ms;                /* wall time of the next step; INT64_MAX if there is none */
    struct replay_time extra_tick; /* time of that step if it is an added tick; else zero */
};

/* Clear *replay even after a failure. */
int node_replay_begin(struct node_replay *replay, const struct record *record,
                      const struct variant *variant, struct pool *pool, struct error *err);

/* Runs the step that is due. */
int node_replay_advance(struct node_replay *replay, struct error *err);

/* Call this when a place in the budget becomes free. It may make due_ms earlier. */
void node_replay_wake(struct node_replay *replay, int64_t now_ms);

void node_replay_clear(struct node_replay *replay);
