/* SPDX-License-Identifier: Apache-2.0 */
/* routes: what may be asked, and the threads that answer. docs/fleet-api.md has each answer. */
#pragma once

#include "fleet/api/query.h"

#define JSON_CONTENT_TYPE "application/json"

/* What is written before an error is thrown away. */
typedef int view(const struct query *query, FILE *out, struct error *err);

view view_overview, view_node, view_report, view_stalls, view_repairs, view_metrics,
    view_prometheus;

struct route {
    const char *path;
    view *view;      /* NULL for the one that takes events */
    int64_t span_ms; /* of its range, unless that is given */
    const char *content_type;
};

/* Returns NULL if there is none. */
const struct route *route_find(const char *path);

/* A thread's work, until the queue of reads is closed. Its argument is the fleet. */
void *routes_run(void *argument);
