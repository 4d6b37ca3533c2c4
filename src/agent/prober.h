/* SPDX-License-Identifier: Apache-2.0 */
/* prober: runs the probe's child process, asks it to read the GPUs every 2 s, and gives the result
 * to the monitor.
 *
 * A child that has the driver open blocks a GPU reset and does not see a driver upgrade. So one
 * child is kept only while the GPUs are healthy; otherwise each round starts a new one. An old
 * child is stopped only after its successor has started, because without persistence mode the
 * driver stops every GPU when its last client exits. */
#pragma once

#include "base/loop.h"
#include "engine/agent_state.h"
#include "read/gpu/probe.h"
#include "show/metrics.h"

struct prober;

struct prober_callbacks {
    void (*read_log)(void *context); /* called first, since the log affects what a reading means */
    void (*settle)(void *context);
    void *context;
};

struct prober *prober_new(const struct loop *loop, struct monitor *monitor, bool reads_partitions,
                          struct prober_callbacks callbacks);
void prober_free(struct prober *prober);

/* Closes the driver and, unless the node is paused, reads again at once. */
void prober_restart(struct prober *prober);

/* Call it every `period_ms`. A round that is due before the next call starts now, which saves one
 * wake-up. Returns whether a round started. */
bool prober_tick(struct prober *prober, int64_t period_ms);

/* Starts a full round now, unless one is running. */
void prober_read_now(struct prober *prober);

/* Gives the last snapshot and metrics to the judge again, if they are still valid. */
void prober_judge_again(struct prober *prober);

/* Call it on SIGCHLD. */
void prober_reap(struct prober *prober);

/* Whether every child has exited, so that none has the driver open. */
bool prober_has_closed_driver(const struct prober *prober);

/* Increases with each round that ends, fails or is skipped for a pause. */
uint64_t prober_round_count(const struct prober *prober);

/* Reads these metrics in each round until that succeeds, and then calls `done`. Does nothing while
 * an earlier request is open. */
void prober_request_metrics(struct prober *prober, struct measure_request request,
                            void (*done)(void *context), void *context);

/* Drops the open request, and the metrics that were last judged. */
void prober_forget_metrics(struct prober *prober);

/* Gives `metrics` to the judge, and borrows them until the next call. They are judged only
 * after the first snapshot, which identifies the GPUs. */
void prober_judge_metrics(struct prober *prober, const struct telemetry *metrics);

/* The prober owns these results, and updates them in place. */
const struct measurement *prober_measurement(const struct prober *prober);
const char *prober_driver_version(const struct prober *prober);
struct latest_readings prober_latest_readings(const struct prober *prober);

void prober_metrics(const struct prober *prober, double figures[FIGURE_COUNT]);
