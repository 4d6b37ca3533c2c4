/* SPDX-License-Identifier: Apache-2.0 */
/* metrics: a node's report and the agent's own metrics, in Prometheus's text format. */
#pragma once

#include <stdio.h>

#include "model/report.h"

#define METRICS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

enum {
    METRICS_FINDINGS_MAX = 200
};

enum figure {
    FIGURE_PROBE_DURATION,
    FIGURE_PROBE_TIME,
    FIGURE_PROBE_CRASHES,
    FIGURE_PAUSED,
    FIGURE_DRILL,
    FIGURE_RELAPSES,
    FIGURE_LOG_LINES,
    FIGURE_LOG_GAPS,
    FIGURE_DRIVER_MAINTENANCE,
    FIGURE_TAINTED,
    FIGURE_GPUS_WITHDRAWN,
    FIGURE_BUDGET_EXCEEDED,
    FIGURE_DRAINED,
    FIGURE_JOBS_STALLED,
    FIGURE_JOBS_STARVED,
    FIGURE_JOB_WAIT,
    FIGURE_REPAIR_ATTEMPTS,
    FIGURE_REPAIRING,
    FIGURE_COUNT,
};

/* A figure that is NaN is not known, and is left out. */
void show_metrics(FILE *out, const struct node_report *node, const double figures[FIGURE_COUNT]);

/* `value` must be printable, so it has no newline to escape. It may be NULL. */
void metrics_put_label(FILE *out, char separator, const char *name, const char *value);
