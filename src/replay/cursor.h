/* SPDX-License-Identifier: Apache-2.0 */
/* cursor: goes through a record, as steps in order of time. It changes nothing there, so
 * each policy has its own. */
#pragma once

#include "replay/record.h"

struct replay_step {
    enum {
        STEP_TICK,
        STEP_OBSERVATION,
        STEP_LOST, /* the writer had to drop some here */
    } kind;
    struct replay_time at;
    json_t *saved;      /* an observation's */
    json_t *text;       /* the same as a string, which is far smaller; only from a history */
    const json_t *line; /* as a logged event has it */
};

/* All of a row but its start. */
struct row_suffix {
    char *text;
    json_t *members;
};

/* A place in a record. Set `record`, and zero the rest. */
struct replay_cursor {
    const struct record *record;
    int64_t taken; /* rows, or logged events */
    json_t *rows;  /* the text of some of them */
    size_t row;
    json_t *parsed;          /* any from `row` on that have been looked at */
    struct replay_time last; /* of the step before */
    struct row_suffix suffixes[SOURCE_COUNT];
    struct replay_step queue[3];
    size_t queued;
    bool ended;
};

/* Returns 1 and lends the next step until replay_cursor_advance(); 0 at the end; or an error. */
int replay_cursor_peek(struct replay_cursor *cursor, const struct replay_step **out,
                       struct error *err);
void replay_cursor_advance(struct replay_cursor *cursor);

/* Whether the record shows that `source` had nothing new to say until then. */
bool replay_cursor_is_unchanged(struct replay_cursor *cursor, enum source source,
                                int64_t until_uptime_ms);

void replay_cursor_clear(struct replay_cursor *cursor);

/* As observation_load(), with an error that names the record. */
int replay_cursor_load(const struct replay_cursor *cursor, const json_t *saved,
                       struct kept_observation *out, struct error *err);
