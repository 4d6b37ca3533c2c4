/* SPDX-License-Identifier: Apache-2.0 */
#include "engine/event.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/random.h"

json_t *event_datetime(int64_t wall_ms)
{
    return json_sprintf("%.19s.%03d+00:00", clock_format(wall_ms).text, (int)(wall_ms % SECOND_MS));
}

static const char *scheduler_of(const struct run_config *config)
{
    if (run_config_flag(config, SETTING_SLURM_ENABLED))
        return "slurm";
    return run_config_flag(config, SETTING_KUBERNETES_ENABLED) ? "kubernetes" : "none";
}

json_t *event_make(struct event_origin origin, const char *type, enum status level,
                   const char *message, json_t *detail)
{
    static const char *const levels[] = {
        [STATUS_HEALTHY] = "INFO",
        [STATUS_DEGRADED] = "WARNING",
        [STATUS_UNKNOWN] = "WARNING",
        [STATUS_UNHEALTHY] = "ERROR",
    };
    const struct run_config *config = origin.config;
    // clang-format off
    return xcheck(json_pack("{so so si ss ss ss ss ss ss ss ss s{ss} so}",
        "id", json_sprintf("%016" PRIx64 "%016" PRIx64, random_number(), random_number()),
        "datetime", event_datetime(origin.wall_ms),
        "version", 0,
        "scheduler", scheduler_of(config),
        "cluster-name", run_config_text(config, SETTING_CLUSTER),
        "node-role", "ComputeFleet",
        "component", "sickbay",
        "level", levels[level],
        "instance-id", *origin.instance ? origin.instance : config->node,
        "event-type", type,
        "message", message,
        "compute", "name", config->node,
        "detail", detail));
    // clang-format on
}
