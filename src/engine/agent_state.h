/* SPDX-License-Identifier: Apache-2.0 */
/* agent_state: a copy of a running agent's state, settings and latest readings. A check uses it to
 * judge the node with other settings. */
#pragma once

#include "engine/monitor.h"
#include "store/observation.h"

/* Each is NULL if there is none, or if it is out of date. */
struct latest_readings {
    const struct gpu_snapshot *snapshot;
    const struct telemetry *judged; /* from the driver or the exporter, as the settings choose */
    const struct telemetry *probed;
    const struct host_items *items[SOURCE_COUNT];
};

struct agent_state {
    struct saved_state saved_state; /* only its `state` field is set */
    json_t *settings; /* from overrides_export(); borrowed from the JSON, as `pods` is */
    json_t *pods;
    bool dry_run, proves;
    struct latest_readings readings;
    struct kept_observation *storage; /* what `readings` points to */
    size_t stored;
};

/* Unless `privileged`, it has only what engine/privacy.h makes public. The caller owns the result.
 */
json_t *agent_state_save(const struct monitor *monitor, const struct latest_readings *readings,
                         bool privileged);

/* *out must be zeroed. Call agent_state_clear() afterwards, even after a failure. */
int agent_state_load(const json_t *saved, struct agent_state *out, struct error *err);
void agent_state_clear(struct agent_state *agent_state);
