/* SPDX-License-Identifier: Apache-2.0 */
/* event_metrics: the metrics that are counted from events, and the panels that show them. */
#pragma once

#include <stddef.h>

enum statistic {
    STATISTIC_SUM,
    STATISTIC_MAXIMUM,
    STATISTIC_MINIMUM,
    STATISTIC_AVERAGE,
    STATISTIC_SAMPLE_COUNT,
};

/* As CloudWatch spells them. Both end with NULL. */
extern const char *const statistic_names[], *const unit_names[];

/* A feature's metrics are shown only if it is enabled or one of them has been seen. */
enum feature {
    FEATURE_NONE,
    FEATURE_GPU_CHECKS,
    FEATURE_CUSTOM_ACTIONS,
    FEATURE_COUNT,
};

struct event_metric {
    const char *name, *panel;
    const char *pattern;
    const char *value; /* a number or a selector */
    enum statistic statistic;
    const char *unit;
    enum feature feature;
};

struct event_panel {
    const char *title;
    const char *advice; /* what to try first */
};

#define PANEL_IDLE "Compute Fleet Idle Time"

extern const struct event_metric event_metrics[];
extern const size_t event_metric_count;

/* Returns NULL for a panel that is not built in. */
const struct event_panel *event_panel_find(const char *title);
