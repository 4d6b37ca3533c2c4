/* SPDX-License-Identifier: Apache-2.0 */
/* event: one thing that happened to a node, in the format of AWS ParallelCluster's events, with a
 * unique id. */
#pragma once

#include <jansson.h>

#include "config/run_config.h"

struct event_origin {
    const struct run_config *config;
    const char *instance; /* the hardware's id; may be empty */
    int64_t wall_ms;
};

/* `message` must be printable. Takes over `detail`; the caller owns the result. */
json_t *event_make(struct event_origin origin, const char *type, enum status level,
                   const char *message, json_t *detail);

/* "2026-07-02T04:55:17.304+00:00". The caller owns the result. */
json_t *event_datetime(int64_t wall_ms);
