/* SPDX-License-Identifier: Apache-2.0 */
/* query: the API's paths, the parameters of a read request, and the threads that answer it. See
 * docs/fleet-api.md. */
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

/* Writes the keys that every answer has, then those of `members`, and frees `members`. The first
 * function leaves the object open, so that the caller can add more. */
void query_begin_answer(const struct query *query, json_t *members, FILE *out);
void query_answer(const struct query *query, json_t *members, FILE *out);

/* The caller owns the results. TIME_UNKNOWN, TIME_NEVER and "" become JSON null. */
json_t *time_or_null(int64_t time_ms);
json_t *text_or_null(const char *text);
json_t *keys_of(json_t *object); /* a list, in the order in which they were added */

#define JSON_CONTENT_TYPE "application/json"

/* Writes one answer. After an error, the output is discarded. */
typedef int view(const struct query *query, FILE *out, struct error *err);

view view_overview, view_node, view_report, view_stalls, view_repairs, view_metrics,
    view_prometheus;

struct route {
    const char *path;
    view *view;      /* NULL for the route that receives events */
    int64_t span_ms; /* the default length of the time range */
    const char *content_type;
};

/* Returns NULL if there is none. */
const struct route *route_find(const char *path);

/* A reader thread. Its argument is the fleet. It returns when fleet->reads is closed. */
void *query_run(void *argument);
