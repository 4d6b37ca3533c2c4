/* SPDX-License-Identifier: Apache-2.0 */
/* promql: finds the metrics that a PromQL expression reads, and how it uses them. It does not check
 * the grammar; promtool does that. */
#pragma once

#include "base/error.h"
#include "base/span.h"

struct metric_use {
    struct span name;
    struct span over_time; /* the innermost enclosing function that takes a range; may be empty */
    bool compared;         /* directly, with >, >=, == or != */
};

/* Calls `on_use` for each metric name, including the plain names in a __name__ matcher. Fails on
 * brackets or quotes that are not closed. */
int promql_scan(struct span expression, void (*on_use)(void *context, const struct metric_use *use),
                void *context, struct error *err);
