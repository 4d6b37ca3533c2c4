/* SPDX-License-Identifier: Apache-2.0 */
/* cursor: reads a record as a sequence of steps in time order. It does not change the record, so
 * each policy can have its own cursor on the same record. */
#pragma once

#include "replay/record.h"

struct replay_step {
    enum {
        STEP_TICK,
        STEP_OBSERVATION,
        STEP_LOST, /* the agent dropped observations here */
    } kind;
    struct replay_time at;
    json_t *saved;      /* the observation as JSON */
    json_t *text;       /* the same JSON as a string, which is far smaller; NULL for logs */
    const json_t *line; /* see log_event.line */
};

/* A cache of the part of a row that follows its timestamps. */
struct row_suffix {
    char *text;
    json_t *members;
};

/* Set `record`, and zero the other fields. */
struct replay_cursor {
    const struct record *record;
    int64_t taken; /* number of rows or log events consumed */
    json_t *rows;  /* the current batch of rows, as text */
    size_t row;
    json_t *parsed;          /* the rows from `row` on that are already parsed */
    struct replay_time last; /* time of the last queued step */
    struct row_suffix suffixes[SOURCE_COUNT];
    struct replay_step queue[3];
    size_t queued;
    bool ended;
};

/* Puts the next step in queue[0], until replay_cursor_advance(). At the end, `queued` is 0. */
int replay_cursor_fill(struct replay_cursor *cursor, struct error *err);
void replay_cursor_advance(struct replay_cursor *cursor);

/* Whether the record proves that the reading of `source` stays the same until that time. */
bool replay_cursor_is_unchanged(struct replay_cursor *cursor, enum source source,
                                int64_t until_uptime_ms);

void replay_cursor_clear(struct replay_cursor *cursor);

/* Puts the record's name and the position before the message in `err`. Returns -EINVAL. */
int replay_cursor_damaged(const struct replay_cursor *cursor, struct error *err);
