/* SPDX-License-Identifier: Apache-2.0 */
/* promql: finds the metrics that an expression reads, and what it does with each. It does not check
 * the grammar, which is promtool's job. */
#pragma once

#include "base/error.h"
#include "base/span.h"

struct metric_use {
    struct span name;
    struct span over_time; /* the nearest function around it that takes a range; may be empty */
    bool compared;         /* as it is, by >, >=, == or != */
};

/* Calls `hear` for each name, and for each alternative of a __name__ that is a plain name. Fails on
 * brackets or quotes that do not close. */
int promql_scan(struct span expression, void (*on_use)(void *context, const struct metric_use *use),
                void *context, struct error *err);
