/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/drill_agent.h"

#include <inttypes.h>

#include "agent/agent.h"
#include "base/json_path.h"
#include "base/random.h"
#include "base/text.h"
#include "drill/observer.h"
#include "engine/control.h"
#include "judge/drill.h"
#include "show/json.h"

#define NEEDS_FORCE "to drain a CLOUD node may destroy it, so this drill needs --force"

/* Slurm may be read only after the drill has begun, but it is before anything is written. */
static bool endangers_node(const struct agent *agent, const struct drill *drill)
{
    const struct policy *policy = &agent->site->policy;
    return agent->batch && batch_drainer(agent->batch)->view.is_cloud && !policy->dry_run &&
           drill_is_grave(drill, policy);
}

json_t *driller_begin(struct agent *agent, struct server *server, const struct server_request *from,
                      const json_t *request)
{
    struct driller next = {.server = server,
                           .client = from->client,
                           .forced = json_is_true(tree_at(request, "force"))};
    struct error err;
    agent_settle(agent); /* the last one's command may have left just now */
    if (drill_plan(agent->keeper, request, &next.drill, &err) < 0)
        return control_error("%s", err.text);
    if (!next.forced && endangers_node(agent, &next.drill))
        return control_error(NEEDS_FORCE);

    text_format(next.id, sizeof next.id, "%016" PRIx64, random_number());
    next.expires_ms = clock_boot_ms() + next.drill.for_ms;
    agent->driller = next;
    drill_begin(&next.drill, agent->keeper, control_caller(request, from->uid).text);
    agent_settle(agent);
    return json_pack("{ss ss}", "id", next.id, "expires",
                     clock_format(agent->keeper->state->watch.drill_until_wall_ms).text);
}

/* Returns NULL while it goes on. */
static const char *why_it_ends(const struct agent *agent)
{
    const struct driller *driller = &agent->driller;
    const struct fault *fault = drill_fault(agent->keeper->state);
    if (!server_has(driller->server, driller->client))
        return "its command has let go";
    if (clock_boot_ms() >= driller->expires_ms)
        return "it has expired";
    if (!drill_is_on(agent->keeper->state))
        return "the agent has taken up other settings, or its history";
    if (!fault)
        return "the settings turn its rule off";
    if (fault->state == FINDING_HISTORY)
        return "its finding has been cleared";
    return !driller->forced && endangers_node(agent, &driller->drill) ? NEEDS_FORCE : NULL;
}

void driller_review(struct agent *agent)
{
    struct driller *driller = &agent->driller;
    if (!driller->client || !(driller->ended = why_it_ends(agent)))
        return;
    drill_end(&driller->drill, agent->keeper, driller->ended);
    driller->client = 0;
}

void driller_hear(struct driller *driller, const json_t *news)
{
    for (size_t i = 0; driller->client && i < json_array_size(news); i++) {
        const json_t *event = json_array_get(news, i);
        if (tree_says(event, "event-type", "budget-held-back") && tree_at(event, "detail", "drill"))
            error_write(&driller->held_back, "%s", tree_text(event, "message"));
    }
}

json_t *driller_progress(struct agent *agent)
{
    const struct driller *driller = &agent->driller;
    const struct finding *made_up = NULL, *real = NULL;
    AUTO(node_report_clear) struct node_report report = {0};
    agent_settle(agent);
    keeper_node_report(agent->keeper, &report);
    for (size_t i = report.finding_count; i-- > 0;) {
        const struct finding *finding = &report.findings[i];
        if (finding->drill && finding->state != FINDING_HISTORY)
            made_up = finding;
        else if (finding_is_unhealthy(finding))
            real = finding;
    }
    // clang-format off
    return json_pack("{ss ss* so* ss ss* so so}",
        "id", driller->id,
        "ended", driller->ended,
        "finding", made_up ? finding_json(made_up) : NULL,
        "held_back", error_printable(&driller->held_back).text,
        "real", real ? real->id : NULL,
        "node", node_outline_json(&report),
        "brief", witness_brief(agent->site, agent->batch != NULL));
    // clang-format on
}
