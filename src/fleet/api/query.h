/* SPDX-License-Identifier: Apache-2.0 */
/* query: the parameters of one read request, and the keys that all answers share. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "fleet/db/sql.h"
#include "fleet/fleet.h"

struct query {
    struct sql *db; /* in a transaction */
    const struct fleet *fleet;
    const json_t *parameters; /* maps each name to printable text */

    const char *cluster; /* empty for all */
    int64_t now_ms, from_ms, to_ms;
};

/* Sets the cluster and the times from the parameters. `span_ms` is the default range length. */
int query_init(struct query *query, int64_t span_ms, struct error *err);

/* Writes the keys that every answer has, then those of `members`, and frees `members`. The first
 * function leaves the object open, so that the caller can add more. */
void query_begin_answer(const struct query *query, json_t *members, FILE *out);
void query_answer(const struct query *query, json_t *members, FILE *out);

/* The caller owns the results. TIME_UNKNOWN, TIME_NEVER and "" become JSON null. */
json_t *time_or_null(int64_t time_ms);
json_t *text_or_null(const char *text);
json_t *keys_of(json_t *object); /* a list, in the order in which they were added */
