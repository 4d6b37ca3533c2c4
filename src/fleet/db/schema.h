/* SPDX-License-Identifier: Apache-2.0 */
/* schema: the tables, the steps that bring them up to date, and the notes that are kept beside
 * them. All of these belong in a transaction. */
#pragma once

#include <jansson.h>

#include "fleet/db/sql.h"

/* The end of what has not ended. */
#define TIME_NEVER INT64_MAX

/* Returns whether there were no tables. Fails on those of a newer release, and leaves them. */
bool schema_migrate(struct sql *db);

/* The caller owns the result, which is NULL if there is no such note. */
json_t *note_read(struct sql *db, const char *name);
int64_t note_number(struct sql *db, const char *name);

/* Takes over `value`. */
void note_write(struct sql *db, const char *name, json_t *value);
