/* SPDX-License-Identifier: Apache-2.0 */
/* routes: the API's paths, and the threads that answer reads. See docs/fleet-api.md. */
#pragma once

#include "fleet/api/query.h"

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
void *routes_run(void *argument);
