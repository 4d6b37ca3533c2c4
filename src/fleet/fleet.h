/* SPDX-License-Identifier: Apache-2.0 */
/* fleet: the state that the server's threads share. Everything about the cluster is in the
 * database, so replicas do not communicate with each other.
 *
 *     http, feeds ──► writes ──► ingest ──► database ◄── routes ◄── reads ◄── http
 */
#pragma once

#include <stdatomic.h>
#include <sys/param.h>

#include "base/clock.h"
#include "config/run_config.h"
#include "events/metric_set.h"
#include "fleet/queue.h"

/* What happened to one received line. */
enum ingest_result {
    INGEST_ACCEPTED,
    INGEST_DUPLICATE,
    INGEST_REJECTED,
    INGEST_RESULTS,
};

struct fleet {
    /* These do not change once a thread has started. */
    struct run_config config;
    struct metric_set metrics;
    const char *database;
    int64_t retention_ms;

    struct queue writes, reads;
    atomic_uint_fast64_t lines[INGEST_RESULTS], refusals;
    atomic_bool stopping;
};

/* Data that arrived in the same step of this length expires together. */
static inline int64_t fleet_retention_step_ms(const struct fleet *fleet)
{
    return MIN(fleet->retention_ms / 10, HOUR_MS);
}

/* Writes a line of the log to standard error. Any thread may call it. */
void log_line(const char *format, ...) PRINTF_LIKE(1);

/* Logs an error when it begins, changes or ends. `logged` holds the last one, and is empty at
 * first. `failure` is NULL when there is no error. */
void log_error_change(struct error *logged, const struct error *failure);
