/* SPDX-License-Identifier: Apache-2.0 */
/* history_reader: reads a history that an agent may still be writing. The file is open only during
 * a call, so there is no limit on the number of histories, and the agent is not blocked. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* A snapshot of a history. */
struct history_reader {
    json_t *start;       /* the checkpoint to start from; NULL unless observations were pruned */
    json_t *end;         /* the latest checkpoint */
    int64_t after, last; /* observations `after` + 1 to `last` lie between the two */
};

/* Whether `path` is an SQLite database. */
bool history_reader_is_database(const char *path);

/* Clear *out even after a failure. */
int history_reader_read(const char *path, struct history_reader *out, struct error *err);
void history_reader_clear(struct history_reader *reader);

/* Reads a batch of one or more observations as text, from number `after` + 1 to at most `last`. The
 * caller owns the list in *out. */
int history_reader_read_observations(const char *path, int64_t after, int64_t last, json_t **out,
                                     struct error *err);
