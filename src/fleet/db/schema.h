/* SPDX-License-Identifier: Apache-2.0 */
/* schema: creates and upgrades the tables, and reads and writes the "notes" table of named JSON
 * values. Call all of these inside a transaction. */
#pragma once

#include <jansson.h>

#include "fleet/db/sql.h"

/* The end time of something that has not ended. */
#define TIME_NEVER INT64_MAX

/* Returns true if the database was empty. Fails, changing nothing, if its version is too new. */
bool schema_migrate(struct sql *db);

/* The caller owns the result, which is NULL if there is no such note. */
json_t *note_read(struct sql *db, const char *name);
int64_t note_number(struct sql *db, const char *name);

/* Frees `value`. */
void note_write(struct sql *db, const char *name, json_t *value);
