/* SPDX-License-Identifier: Apache-2.0 */
/* metric_set: the built-in metrics and the operator's, ready to be tried on events. Once loaded it
 * never changes, so any number of threads may share it. */
#pragma once

#include "catalog/event_metrics.h"
#include "config/settings.h"
#include "events/filter.h"
#include "events/selector.h"

enum {
    METRICS_MAX = 100 /* as many filters as a CloudWatch log group takes */
};

struct metric_entry {
    struct event_metric row;
    struct filter *filter;
    struct selector selector; /* of its value; with no steps, that is the constant */
    double constant;
};

struct metric_set {
    struct metric_entry *items;
    size_t count;
    bool enabled[FEATURE_COUNT];
    int64_t scaledown_ms; /* 0 if nodes are never scaled down */
    json_t *custom_rows;  /* holds the text of the operator's */
};

struct metric_hit {
    size_t metric; /* its index */
    double value;
};

/* Fails with -EINVAL for a bad row of events.metrics, naming it and the column. Clear *set
 * whatever the result. It borrows nothing from the settings. */
int metric_set_load(struct metric_set *set, const struct settings *settings, struct error *err);
void metric_set_clear(struct metric_set *set);

/* Loads and clears, for the error alone. */
int metric_set_check(const struct settings *settings, struct error *err);

/* Returns the index of the metric, or -1. */
int metric_set_find(const struct metric_set *set, const char *name);

/* Says which metrics the event feeds, and returns how many. */
size_t metric_set_match(const struct metric_set *set, const json_t *event,
                        struct metric_hit out[METRICS_MAX]);
