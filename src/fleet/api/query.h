/* SPDX-License-Identifier: Apache-2.0 */
/* query: what a reader asks about, and the database from which it is answered. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "fleet/db/sql.h"
#include "fleet/fleet.h"

struct query {
    struct sql *db; /* in a transaction */
    const struct fleet *fleet;
    const json_t *parameters; /* each name, to printable text */

    const char *cluster; /* empty for all */
    int64_t now_ms, from_ms, to_ms;
};

/* Fills in the rest from the parameters. `span_ms` is the range for when none is given. */
int query_init(struct query *query, int64_t span_ms, struct error *err);

/* Writes the keys that every answer has and then those of `members`, which it takes over. The
 * caller may add more, and must close the object. */
void query_begin_answer(const struct query *query, json_t *members, FILE *out);
void query_answer(const struct query *query, json_t *members, FILE *out);

/* The caller owns these. The first is null for TIME_UNKNOWN and TIME_NEVER, the second for "". */
json_t *time_or_null(int64_t time_ms);
json_t *text_or_null(const char *text);
