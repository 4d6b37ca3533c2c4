/* SPDX-License-Identifier: Apache-2.0 */
/* report: "was it the hardware?" for one job or pod, from its records. */
#pragma once

#include "base/error.h"
#include "model/usage.h"

/* Zeroed at first. */
struct usage_report {
    struct usage gpus[GPUS_MAX];
    size_t count;
    bool running;
    struct error no_history; /* why its saved records are not in it; empty if they are */
};

/* Adds up the records of `name`, which is an owner or an alias, from the agent's `usage` and the
 * history's `events`. Either may be NULL, and a record that is in both counts once. Fails if the
 * name is the alias of two. */
int usage_report_collect(struct usage_report *report, const char *name, const json_t *usage,
                         const json_t *events, struct error *err);

/* As show_usage() takes it. The account must have a GPU. The caller owns the result. */
json_t *usage_report_json(const struct usage_report *report, const char *node);
