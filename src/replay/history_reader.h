/* SPDX-License-Identifier: Apache-2.0 */
/* history_reader: reads a history that is someone else's, and may be growing. The file is open only
 * during a call, so any number can be read in turn, and no writer is held up. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* A history as it was at one moment. */
struct history_reader {
    json_t *start; /* the checkpoint to judge on from, if the first observations have been pruned */
    json_t *end;   /* the latest */
    int64_t after, last; /* the observations between them, by number */
};

/* Whether `path` is a file of SQLite's. */
bool history_reader_is_database(const char *path);

/* Clear *out whatever the result. */
int history_reader_read(const char *path, struct history_reader *out, struct error *err);
void history_reader_clear(struct history_reader *reader);

/* *out gets the text of the next few observations, from number `after` + 1 and up to `last`; at
 * least one. The caller owns the list. */
int history_reader_read_observations(const char *path, int64_t after, int64_t last, json_t **out,
                                     struct error *err);
