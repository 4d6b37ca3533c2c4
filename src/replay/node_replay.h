/* SPDX-License-Identifier: Apache-2.0 */
/* node_replay: lives one node's record again, under one policy. A record leaves out the ticks and
 * the repeated readings that changed nothing under its own policy. Under another they may, so this
 * puts back those that could. */
#pragma once

#include "replay/cursor.h"
#include "replay/filter.h"
#include "replay/pool.h"
#include "replay/totals.h"

/* A source's latest reading, which stood until its next was stored. */
struct last_reading {
    json_t *text; /* NULL if there is none */
    int64_t since_age_ms, taken_age_ms, tried_age_ms;
};

struct node_replay {
    struct replay_cursor cursor;
    struct replay_filter filter;
    struct pool_member member;
    struct replay_totals totals;
    struct node_state *state;
    struct transitions changes;
    struct last_reading readings[SOURCE_COUNT];

    struct replay_time now;
    int64_t first_ms;
    bool after_tick;       /* the last step was a tick, so the writer was there until its next */
    bool adopts_marks;     /* nothing is remembered, so the scheduler's marks are news */
    bool approval_changed; /* the budget has spoken since the last tick */
    int64_t wake_ms;       /* when a place fell free; or unknown */

    int64_t due_ms;                /* of its next move, on the calendar; INT64_MAX if it has none */
    struct replay_time extra_tick; /* of that move, if it is not the record's; else zeroed */
};

/* Clear *rerun whatever the result. */
int node_replay_begin(struct node_replay *replay, const struct record *record,
                      const struct variant *variant, struct pool *pool, struct error *err);

/* Makes the move that is due. */
int node_replay_advance(struct node_replay *replay, struct error *err);

/* A place in the budget has fallen free. This may bring due_ms forward. */
void node_replay_wake(struct node_replay *replay, int64_t now_ms);

void node_replay_clear(struct node_replay *replay);
