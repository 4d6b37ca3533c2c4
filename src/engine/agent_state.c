/* SPDX-License-Identifier: Apache-2.0 */
#include "engine/agent_state.h"

#include <errno.h>
#include <stdlib.h>

#include "base/json_path.h"
#include "config/overrides.h"
#include "engine/privacy.h"
#include "judge/checkpoint.h"

enum {
    READINGS_MAX = SOURCE_COUNT + 1 /* there are two readings of the GPUs' metrics */
};

static json_t *save_state(const struct node_state *state, bool privileged)
{
    json_auto_t *saved = checkpoint_save(state);
    struct node_state *copy = NULL;
    struct error ignored; /* the receiver reports that the state is missing */
    if (privileged)
        return STEAL(saved);
    if (checkpoint_load(saved, &copy, &ignored) < 0)
        return NULL;
    privacy_filter_state(copy);
    json_t *public = checkpoint_save(copy);
    node_state_free(copy);
    return public;
}

static void add_reading(json_t *list, struct observation reading)
{
    reading.text = span_of("");
    json_array_append_new(list, observation_save(&reading));
}

static json_t *save_readings(const struct latest_readings *readings, bool privileged)
{
    json_t *list = json_array();
    if (readings->snapshot)
        add_reading(list, (struct observation){OBSERVED_GPU_SNAPSHOT, .source = SOURCE_GPU_DRIVER,
                                               .snapshot = readings->snapshot});
    if (readings->probed)
        add_reading(list, (struct observation){OBSERVED_TELEMETRY, .source = SOURCE_GPU_DRIVER,
                                               .telemetry = readings->probed});
    if (readings->judged)
        add_reading(list, (struct observation){OBSERVED_TELEMETRY, .source = SOURCE_GPU_METRICS,
                                               .telemetry = readings->judged});
    for (enum source source = 0; source < SOURCE_COUNT; source++) {
        if (!readings->items[source])
            continue;
        AUTO(host_items_clear) struct host_items items = host_items_copy(readings->items[source]);
        if (!privileged)
            privacy_filter_items(source, &items);
        add_reading(list,
                    (struct observation){OBSERVED_HOST_ITEMS, .source = source, .items = &items});
    }
    return list;
}

json_t *agent_state_save(const struct monitor *monitor, const struct latest_readings *readings,
                         bool privileged)
{
    const struct policy *policy = &monitor_config(monitor)->policy;
    // clang-format off
    return json_pack("{so* so sO* sb sb so}",
        "state", save_state(monitor_state(monitor), privileged),
        "settings", overrides_export(monitor_config(monitor)),
        "pods", monitor_pods(monitor),
        "dry_run", policy->dry_run,
        "proves", policy->repair.proves,
        "readings", save_readings(readings, privileged));
    // clang-format on
}

static void place_reading(struct latest_readings *readings, const struct observation *seen)
{
    if (seen->kind == OBSERVED_GPU_SNAPSHOT)
        readings->snapshot = seen->snapshot;
    else if (seen->kind == OBSERVED_HOST_ITEMS)
        readings->items[seen->source] = seen->items;
    else if (seen->kind == OBSERVED_TELEMETRY)
        *(seen->source == SOURCE_GPU_DRIVER ? &readings->probed : &readings->judged) =
            seen->telemetry;
}

int agent_state_load(const json_t *saved, struct agent_state *out, struct error *err)
{
    const json_t *readings = json_path_at(saved, "readings");
    out->settings = json_path_at(saved, "settings");
    out->pods = json_path_at(saved, "pods");
    out->dry_run = json_is_true(json_path_at(saved, "dry_run"));
    out->proves = json_is_true(json_path_at(saved, "proves"));
    out->storage = xcalloc(READINGS_MAX, sizeof *out->storage);

    int rc = checkpoint_load(json_path_at(saved, "state"), &out->saved_state.state, err);
    for (size_t i = 0; rc == 0 && i < json_array_size(readings) && i < READINGS_MAX; i++) {
        struct kept_observation *kept = &out->storage[out->stored++];
        rc = observation_load(json_array_get(readings, i), kept, err);
        place_reading(&out->readings, &kept->seen);
    }
    if (rc < 0)
        error_prefix(err, "cannot read the agent's state");
    return rc < 0 ? -EPROTO : 0;
}

void agent_state_clear(struct agent_state *agent_state)
{
    saved_state_clear(&agent_state->saved_state);
    for (size_t i = 0; i < agent_state->stored; i++)
        kept_observation_clear(&agent_state->storage[i]);
    free(STEAL(agent_state->storage));
}
