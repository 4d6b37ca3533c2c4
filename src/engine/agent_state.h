/* SPDX-License-Identifier: Apache-2.0 */
/* agent_state: a copy of what a running agent knows, for a check to judge by other settings: its
 * state, its settings and its latest readings. */
#pragma once

#include "engine/monitor.h"
#include "store/observation.h"

/* Each is NULL if there is none, or if it is out of date. */
struct latest_readings {
    const struct gpu_snapshot *snapshot;
    const struct telemetry *judged; /* of the source that the settings choose */
    const struct telemetry *probed;
    const struct host_items *items[SOURCE_COUNT];
};

struct agent_state {
    struct saved_state memory; /* only its state */
    json_t *settings;          /* from overrides_export(); borrowed from the JSON, as `pods` is */
    json_t *pods;
    bool dry_run, proves;
    struct latest_readings readings;
    struct kept_observation *storage; /* for those */
    size_t stored;
};

/* Unless `privileged`, it has only what engine/privacy.h makes public. The caller owns the result.
 */
json_t *agent_state_save(const struct monitor *monitor, const struct latest_readings *readings,
                         bool privileged);

/* Clear *out, which must be zeroed, whatever the result. */
int agent_state_load(const json_t *saved, struct agent_state *out, struct error *err);
void agent_state_clear(struct agent_state *agent_state);
