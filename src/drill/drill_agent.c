/* SPDX-License-Identifier: Apache-2.0 */
#include "drill/drill_agent.h"

#include <inttypes.h>

#include "base/json_path.h"
#include "base/random.h"
#include "base/text.h"
#include "drill/observer.h"
#include "engine/control.h"
#include "judge/drill.h"
#include "show/json.h"

#define NEEDS_FORCE "to drain a CLOUD node may destroy it, so this drill needs --force"

/* Slurm may first be read after the drill has begun. That is still before any write to it. */
static bool endangers_node(const struct drill_agent *agent, const struct drainer *drainer)
{
    const struct policy *policy = &monitor_config(agent->monitor)->policy;
    return drainer && drainer_is_cloud_node(drainer) && !policy->dry_run &&
           drill_is_unhealthy(&agent->drill, policy);
}

json_t *drill_agent_begin(struct drill_agent *agent, const struct drainer *drainer,
                          struct server *server, const struct server_request *from,
                          const json_t *request)
{
    struct drill_agent next = {agent->monitor, .server = server, .client = from->client,
                               .forced = json_is_true(json_path_at(request, "force"))};
    struct error err;
    if (drill_plan(agent->monitor, request, &next.drill, &err) < 0)
        return control_error("%s", err.text);
    if (!next.forced && endangers_node(&next, drainer))
        return control_error(NEEDS_FORCE);

    text_format(next.id, sizeof next.id, "%016" PRIx64, random_number());
    next.expires_ms = monitor_clock(agent->monitor)->boot_ms() + next.drill.for_ms;
    *agent = next;
    drill_begin(&next.drill, agent->monitor, control_caller(request, from->uid).text);
    return json_pack("{ss ss}", "id", next.id, "expires",
                     clock_format(monitor_state(agent->monitor)->watch.drill_until_wall_ms).text);
}

/* Returns NULL if the drill should continue. */
static const char *why_it_ends(const struct drill_agent *agent, const struct drainer *drainer)
{
    const struct fault *fault = drill_fault(monitor_state(agent->monitor));
    if (!server_has(agent->server, agent->client))
        return "its command has let go";
    if (monitor_clock(agent->monitor)->boot_ms() >= agent->expires_ms)
        return "it has expired";
    if (!drill_is_on(monitor_state(agent->monitor)))
        return "the agent has taken up other settings, or its history";
    if (!fault)
        return "the settings turn its rule off";
    if (fault->state == FINDING_HISTORY)
        return "its finding has been cleared";
    return !agent->forced && endangers_node(agent, drainer) ? NEEDS_FORCE : NULL;
}

void drill_agent_review(struct drill_agent *agent, const struct drainer *drainer)
{
    if (!agent->client || !(agent->ended = why_it_ends(agent, drainer)))
        return;
    drill_end(&agent->drill, agent->monitor, agent->ended);
    agent->client = 0;
}

void drill_agent_read_events(struct drill_agent *agent, const json_t *events)
{
    for (size_t i = 0; agent->client && i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i);
        if (json_path_equals(event, "event-type", "budget-held-back") &&
            json_path_at(event, "detail", "drill"))
            error_write(&agent->held_back, "%s", json_path_text(event, "message"));
    }
}

json_t *drill_agent_progress(const struct drill_agent *agent, const struct drainer *drainer)
{
    const struct finding *made_up = NULL, *real = NULL;
    AUTO(node_report_clear) struct node_report report = {0};
    monitor_node_report(agent->monitor, &report);
    for (size_t i = report.finding_count; i-- > 0;) {
        const struct finding *finding = &report.findings[i];
        if (finding->drill && finding->state != FINDING_HISTORY)
            made_up = finding;
        else if (finding_is_unhealthy(finding))
            real = finding;
    }
    // clang-format off
    return json_pack("{ss ss* so* ss ss* so so}",
        "id", agent->id,
        "ended", agent->ended,
        "finding", made_up ? finding_json(made_up) : NULL,
        "held_back", error_printable(&agent->held_back).text,
        "real", real ? real->id : NULL,
        "node", node_outline_json(&report),
        "brief", drill_observer_brief(monitor_config(agent->monitor), drainer != NULL));
    // clang-format on
}
