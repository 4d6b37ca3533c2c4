/* SPDX-License-Identifier: Apache-2.0 */
/* metric_set: compiles the built-in and custom metrics, and matches events against them. A loaded
 * set never changes, so any number of threads may share it. */
#pragma once

#include "catalog/event_metrics.h"
#include "config/settings.h"
#include "events/filter.h"
#include "events/selector.h"

enum {
    METRICS_MAX = 100 /* CloudWatch's limit on filters in a log group */
};

struct metric_entry {
    struct event_metric row;
    struct filter *filter;
    struct selector selector; /* finds the value; if it has no steps, `constant` is used */
    double constant;
};

struct metric_set {
    struct metric_entry *items;
    size_t count;
    bool enabled[FEATURE_COUNT];
    int64_t scaledown_ms; /* 0 if nodes are never scaled down */
    json_t *custom_rows;  /* owns the strings of the custom metrics */
};

struct metric_hit {
    size_t metric; /* its index */
    double value;
};

/* Fails with -EINVAL for a bad row of events.metrics; the error names the row and column. Clear
 * *set afterwards, also after an error. The set keeps no pointer into the settings. */
int metric_set_load(struct metric_set *set, const struct settings *settings, struct error *err);
void metric_set_clear(struct metric_set *set);

/* Only checks that the settings would load. */
int metric_set_check(const struct settings *settings, struct error *err);

/* Returns the index of the metric, or -1. */
int metric_set_find(const struct metric_set *set, const char *name);

/* Fills `out` with the metrics that the event matches, and returns how many. */
size_t metric_set_match(const struct metric_set *set, const json_t *event,
                        struct metric_hit out[METRICS_MAX]);
