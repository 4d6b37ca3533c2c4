/* SPDX-License-Identifier: Apache-2.0 */
/* report: adds up the usage records of one job or pod, and says whether a GPU was at fault. */
#pragma once

#include "base/error.h"
#include "model/usage.h"

/* Zeroed at first. */
struct usage_report {
    struct usage gpus[GPUS_MAX];
    size_t count;
    bool running;
    struct error no_history; /* why the history could not be read; empty if it was read */
};

/* Adds up the records of `name` (an owner or an alias) from the agent's `usage` and the history's
 * `events`. Either may be NULL. A record that is in both counts once. Fails if two owners have that
 * alias. */
int usage_report_collect(struct usage_report *report, const char *name, const json_t *usage,
                         const json_t *events, struct error *err);

/* Returns the input for show_usage(), which the caller owns. The report must have a GPU. */
json_t *usage_report_json(const struct usage_report *report, const char *node);
