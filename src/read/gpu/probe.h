/* SPDX-License-Identifier: Apache-2.0 */
/* probe: reads every GPU from the driver, in a child process. */
#pragma once

#include "base/child.h"
#include "config/run_config.h"
#include "model/sample.h"
#include "read/gpu/probe_shm.h"

struct measurement {
    struct telemetry telemetry;
    struct gpu_use use; /* only the pids and addresses */
};

/* `lock_path` may be NULL. It names the lock file that lets only one probe run at a time. Send the
 * child a probe_request for each round; it answers with probe_notices. */
int probe_start(const struct settings *settings, const char *lock_path, struct child *out,
                struct error *err);

#define NEVER_STUCK_MS (INT64_MAX / 2)

/* Fills in the snapshot's driver and listed GPUs. A call that has lasted `stuck_after_ms` is
 * reported as stuck. For a more recent call, the result of the previous series is used. Returns
 * whether the driver and all GPUs have a result. */
bool probe_read_results(const struct child *child, int64_t stuck_after_ms,
                        struct gpu_snapshot *snapshot);

bool probe_is_in_call(const struct child *child);

/* Replaces *out with the metrics of the snapshot's GPUs that answered. If any of them has not yet
 * been measured for `serial`, returns false and does not change *out. */
bool probe_collect(const struct child *child, unsigned serial, const struct gpu_snapshot *snapshot,
                   struct measurement *out);

/* For a child that has died: whether it died while reading a metric. If so, *out gets the error. */
bool probe_died_measuring(const struct child *child, struct measurement *out);

/* The extra time that a driver gets to start its GPUs. It is 0 if the site has set gpu.timeout. */
int64_t probe_start_allowance_ms(const struct settings *settings);

/* The metrics to ask the driver for under these settings. */
struct measure_request probe_measure_request(const struct run_config *config);

struct probe_wait {
    int64_t timeout_ms;
    bool no_extra_time; /* a driver that is starting gets no extra time */
};

/* Runs one probe, and fills in what it read before the timeout. Returns true if `wait` allowed no
 * extra time and the probe ended while the driver was starting. */
bool probe_once(const struct settings *settings, const char *lock_path, struct probe_wait wait,
                struct measure_request measure, struct gpu_snapshot *snapshot,
                struct measurement *measured);
