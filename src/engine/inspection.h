/* SPDX-License-Identifier: Apache-2.0 */
/* inspection: reads the node's hardware once, for a command that runs without an agent. It blocks,
 * but not past its deadlines. */
#pragma once

#include "read/gpu/probe.h"
#include "read/host/host_reader.h"

#define INSPECT_NODE (INSPECT_HARDWARE | INSPECT_COMMANDS)

struct inspection {
    struct gpu_snapshot snapshot;
    bool missed_start; /* with is_hurried, the probe ended while the driver was starting */
    struct measurement measured;
    struct telemetry scraped;
    struct host_reading host;
};

/* `lock_path` is as for probe_start(), and `what` as for host_reader_start(). The caller owns the
 * result. */
struct inspection *inspection_take(const struct run_config *config, const char *lock_path,
                                   struct probe_wait wait, unsigned what);
void inspection_free(struct inspection **inspection); /* accepts a pointer to NULL */

/* The metrics from the driver or from the exporter, as the settings choose. */
const struct telemetry *inspection_telemetry(const struct inspection *inspection);

/* What to ask the driver for under those settings. */
struct measure_request inspection_request(const struct run_config *config);
