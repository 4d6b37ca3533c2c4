/* SPDX-License-Identifier: Apache-2.0 */
/* metrics: prints a node's report, the agent's figures and GPU metrics for Prometheus. */
#pragma once

#include <stdio.h>

#include "model/report.h"
#include "model/telemetry.h"

#define METRICS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

enum {
    METRICS_FINDINGS_MAX = 200
};

struct metrics_page {
    FILE *out;
    const char *prefix; /* of every name */
    const char *node;   /* the first label of every sample; may be NULL */
    const char *family; /* set by metrics_begin() */
};

/* Starts a family: a counter if its name has "_total", and otherwise a gauge. */
void metrics_begin(struct metrics_page *page, const char *name, const char *help);

/* Labels follow as names and printable values. */
void metrics_put(const struct metrics_page *page, double value, ...) __attribute__((sentinel));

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

struct series_page {
    const char *node, *driver_version;
    const struct telemetry *telemetry;
    const struct holdings *holdings;
    enum profile profile;
    size_t limit;
};

/* Prints a profile under dcgm-exporter's names and labels, so that dashboards made for it work.
 * Like the exporter, it repeats a GPU's series for each of its owners. If that exceeds the limit,
 * it names only the first owner. If that is still too many, it leaves out the least useful fields.
 */
void show_series(FILE *out, const struct series_page *page);
