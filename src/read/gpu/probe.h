/* SPDX-License-Identifier: Apache-2.0 */
/* probe: asks the driver about every GPU, from a child. */
#pragma once

#include "base/child.h"
#include "config/run_config.h"
#include "model/sample.h"
#include "read/gpu/probe_shm.h"

struct measurement {
    struct telemetry telemetry;
    struct gpu_use use; /* only the pids and addresses */
};

/* `lock_path`, which may be NULL, names a file by which probes keep out of each other's way. Send
 * the child a probe_request for each round; it answers with probe_notices. */
int probe_start(const struct settings *settings, const char *lock_path, struct child *out,
                struct error *err);

#define NEVER_STUCK_MS (INT64_MAX / 2)

/* Fills in the snapshot's driver and listed GPUs. A call that has lasted `stuck_after_ms` shows as
 * stuck, and a younger one as its series last ended. Returns whether all have something to show. */
bool probe_read_results(const struct child *child, int64_t stuck_after_ms,
                        struct gpu_snapshot *snapshot);

bool probe_is_in_call(const struct child *child);

/* Replaces *out with the metrics of the snapshot's GPUs that answered. Fails, and leaves it alone,
 * while any of those is still to be measured for `serial`. */
bool probe_collect(const struct child *child, unsigned serial, const struct gpu_snapshot *snapshot,
                   struct measurement *out);

/* For a child that has died: whether it died while reading a metric. If so, *out says it. */
bool probe_died_measuring(const struct child *child, struct measurement *out);

/* The extra time that a driver gets to start its GPUs. It is 0 if the site has set gpu.timeout. */
int64_t probe_start_allowance_ms(const struct settings *settings);

/* The metrics to ask the driver for under these settings. */
struct measure_request probe_measure_request(const struct run_config *config);

struct probe_wait {
    int64_t timeout_ms;
    bool no_extra_time; /* a driver that is starting gets no extra time */
};

/* One whole probe, with what was learnt in that time. Returns true if it was hurried, and ended
 * while the driver was starting. */
bool probe_once(const struct settings *settings, const char *lock_path, struct probe_wait wait,
                struct measure_request measure, struct gpu_snapshot *snapshot,
                struct measurement *measured);
