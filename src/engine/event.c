/* SPDX-License-Identifier: Apache-2.0 */
#include "engine/event.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/json_path.h"
#include "base/random.h"
#include "judge/findings.h"
#include "show/json.h"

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

struct change_events change_events_of(const struct node_state *state)
{
    struct change_events change_events = {
        .status = state->watch.on ? node_status(state) : STATUS_UNKNOWN,
        .by_drill = node_status(state) != node_status_without_drills(state),
    };
    for (size_t i = 0; i < SOURCE_COUNT; i++)
        change_events.coverage[i] = state->sources[i].state;
    return change_events;
}

/* Takes over `detail`. */
static void add_event(const struct change_context *context, const char *type, enum status level,
                      const char *message, json_t *detail)
{
    json_array_append_new(context->events,
                          event_make(context->origin, type, level, message, detail));
}

static void add_finding_event(const struct change_context *context, const struct transition *change)
{
    static const char *const types[] = {
        [FINDING_HISTORY] = "finding-cleared",
        [FINDING_SILENCED] = "finding-silenced",
        [FINDING_PROBATION] = "finding-probation",
        [FINDING_ACTIVE] = "finding-active",
    };
    const struct fault *fault = node_state_find(context->state, &change->key);
    /* A finding that began and ended while nothing watched causes no action. It is reported,
     * because it may explain a reboot. */
    bool missed = fault && change->was == FINDING_HISTORY && fault->state == FINDING_HISTORY &&
                  fault->verdict.status == STATUS_UNHEALTHY && fault->ending != ENDING_PROBE;
    if (!fault || !(missed || transition_is_change(change, fault)))
        return;

    AUTO(finding_clear)
    struct finding finding = finding_make(context->state, &context->origin.config->policy, fault);
    bool active = finding.state == FINDING_ACTIVE;
    AUTO_FREE char *message = xasprintf("%s: %s%s%s", finding.subject, finding.summary,
                                        fault->state == FINDING_ACTIVE ? "" : ". ",
                                        fault->state == FINDING_ACTIVE ? "" : finding.clears);
    json_t *detail = finding_json(&finding);
    json_object_set_new(detail, "was", json_string(finding_state_names[change->was]));
    add_event(context, missed ? "past-finding" : types[finding.state],
              active ? finding.status : STATUS_HEALTHY, message, detail);
}

static void add_coverage_event(struct change_events *last, const struct change_context *context,
                               enum source source)
{
    const struct source_state *now = &context->state->sources[source];
    bool blind = now->state == COVERAGE_BLIND;
    bool was_blind = last->coverage[source] == COVERAGE_BLIND;
    last->coverage[source] = now->state;
    if (blind == was_blind)
        return;

    AUTO_FREE char *message =
        xasprintf("%s is %s%s%s", source_names[source], coverage_state_names[now->state],
                  now->detail ? ": " : "", now->detail ? now->detail : "");
    add_event(context, blind ? "source-blind" : "source-ok",
              blind ? STATUS_UNKNOWN : STATUS_HEALTHY, message,
              json_pack("{ss ss ss?}", "source", source_names[source], "state",
                        coverage_state_names[now->state], "cause", now->detail));
}

static void add_status_event(struct change_events *last, const struct change_context *context)
{
    enum status was = last->status, now = node_status(context->state);
    bool was_drill = last->by_drill;
    bool is_drill = now != node_status_without_drills(context->state);
    last->status = now;
    last->by_drill = is_drill;
    if (now == was && is_drill == was_drill)
        return;

    const char *label = is_drill ? " in a drill" : was_drill && now < was ? " after a drill" : "";
    AUTO_FREE char *message =
        xasprintf("%s is %s%s", context->state->name, status_names[now], label);
    add_event(context, "node-status", now, message,
              json_pack("{ss ss si so*}", "status", status_names[now], "was", status_names[was],
                        "relapses", (int)context->state->watch.relapses, "drill",
                        *label ? json_true() : NULL));
}

void change_events_update(struct change_events *last, const struct change_context *context)
{
    for (size_t i = 0; i < context->changes->count; i++)
        add_finding_event(context, &context->changes->items[i]);
    for (enum source source = 0; source < SOURCE_COUNT; source++)
        add_coverage_event(last, context, source);
    add_status_event(last, context);
}

bool change_events_made(const json_t *event)
{
    static const char *const starts[] = {"finding-", "past-finding", "source-", "node-status"};
    for (size_t i = 0; i < ARRAY_LEN(starts); i++)
        if (span_starts(span_of(json_path_text(event, "event-type")), starts[i]))
            return true;
    return false;
}
