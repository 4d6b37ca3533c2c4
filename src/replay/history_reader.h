/* SPDX-License-Identifier: Apache-2.0 */
/* history_reader: reads a history that is someone else's, and may be growing. The file is open only during a
 * call, so any number can be read in turn, and no writer is held up. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* A history as it was at one moment. */
struct past {
    json_t *start; /* the checkpoint to judge on from, if the first observations have been pruned */
    json_t *end;   /* the latest */
    int64_t after, last; /* the observations between them, by number */
};

/* Whether `path` is a file of SQLite's. */
bool past_is_database(const char *path);

/* Clear *out whatever the result. */
int past_read(const char *path, struct past *out, struct error *err);
void past_clear(struct past *past);

/* *out gets the text of the next few observations, from number `after` + 1 and up to `last`; at
 * least one. The caller owns the list. */
int past_read_observations(const char *path, int64_t after, int64_t last, json_t **out,
                           struct error *err);
