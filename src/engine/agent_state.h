/* SPDX-License-Identifier: Apache-2.0 */
/* agent_state: a copy of what a running agent knows, for a check to judge by other settings: its
 * state, its settings and its latest readings. */
#pragma once

#include "engine/monitor.h"
#include "store/observation.h"

/* Each is NULL if there is none, or if it is out of date. */
struct latest_readings {
    const struct gpu_survey *survey;
    const struct telemetry *judged; /* of the source that the settings choose */
    const struct telemetry *probed;
    const struct parts *parts[SOURCE_COUNT];
};

struct snapshot {
    struct memory memory; /* only its state */
    json_t *settings;     /* from overrides_export(); borrowed from the JSON, as `pods` is */
    json_t *pods;
    bool dry_run, proves;
    struct latest_readings readings;
    struct kept_observation *storage; /* for those */
    size_t stored;
};

/* Unless `privileged`, it has only what engine/privacy.h makes public. The caller owns the result.
 */
json_t *snapshot_save(const struct keeper *keeper, const struct latest_readings *readings,
                      bool privileged);

/* Clear *out, which must be zeroed, whatever the result. */
int snapshot_load(const json_t *saved, struct snapshot *out, struct error *err);
void snapshot_clear(struct snapshot *snapshot);
