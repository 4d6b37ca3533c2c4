/* SPDX-License-Identifier: Apache-2.0 */
#include "drill/drill_agent.h"

#include <errno.h>
#include <inttypes.h>

#include "base/json_path.h"
#include "base/random.h"
#include "base/text.h"
#include "drill/observer.h"
#include "engine/control.h"
#include "judge/drill.h"
#include "show/json.h"

#define NEEDS_FORCE "draining a CLOUD node may destroy it, so this drill needs --force"

/* The GPU must exist, because a finding on another address would add a GPU to the node. */
static int choose_gpu(const struct node_state *state, const char *place, struct pci_address *out,
                      struct error *err)
{
    struct span rest = span_of(place);
    struct pci_address named = {""};
    span_take(&rest, "gpu/");
    if (!pci_address_take(&rest, &named) || !span_empty(rest))
        named.text[0] = '\0';

    for (const struct gpu_state *gpu = state->gpus; gpu < state->gpus + state->gpu_count; gpu++) {
        bool fits =
            !*place || pci_address_equal(&gpu->pci, &named) || strcmp(gpu->uuid, place) == 0;
        if (fits && gpu->presence != GPU_LOGGED) {
            *out = gpu->pci;
            return 0;
        }
    }
    return *place ? error_set(err, -ENODEV, "%s has no GPU \"%.80s\"; see sickbay gpus",
                              state->name, place)
                  : error_set(err, -ENODEV, "%s has no GPU; try link-down or stall", state->name);
}

static int make_key(const struct node_state *state, const struct drill_kind *kind,
                    const json_t *request, struct pci_address *pci, struct fault_key *out,
                    struct error *err)
{
    const struct rule *rule = &rules[kind->rule];
    const char *place = json_path_text(request, "place");
    json_int_t code = kind->rule == RULE_XID ? json_path_integer(request, "code") : 0;
    if (kind->rule == RULE_XID && (code < 1 || code > ERROR_CODE_MAX))
        return error_set(err, -EINVAL, "an Xid is a number from 1 to %d", ERROR_CODE_MAX);

    if (kind->place) {
        place = *place ? place : kind->place;
        AUTO_FREE char *subject = xasprintf("%s/%s", rule->about, place + (*place == '/'));
        *out = fault_key_make(rule->name, subject, 0);
        return 0;
    }
    int rc = choose_gpu(state, place, pci, err);
    if (rc == 0)
        *out = fault_key_at(kind->rule, pci, (uint32_t)code);
    return rc;
}

static int check_node(const struct node_state *state, struct error *err)
{
    for (size_t i = 0; i < state->fault_count; i++) {
        const struct fault *fault = state->faults[i];
        if (!fault->key.drill && fault_status(fault) == STATUS_UNHEALTHY)
            return error_set(err, -EBUSY, "%s has a real fault, %s, so a drill would show nothing",
                             state->name, fault_key_id(&fault->key).text);
    }
    if (state->fault_count == FAULTS_MAX) /* the drill would replace a real finding */
        return error_set(err, -ENOSPC, "%s has no room for another finding", state->name);
    if (drill_is_on(state))
        return error_set(err, -EBUSY, "another drill is running, until %s at the latest",
                         clock_format(state->watch.drill_until_wall_ms).text);
    return 0;
}

/* Fails if the node cannot take that drill. */
static int drill_plan(const struct monitor *monitor, const json_t *request, struct drill *out,
                      struct error *err)
{
    const struct drill_kind *kind = drill_kind_find(json_path_text(request, "kind"));
    struct drill drill = {
        .seen = {OBSERVED_MESSAGE, .source = SOURCE_AGENT, .count = 1, .drill = true},
        .for_ms = json_path_integer(request, "for_ms"),
    };
    if (!kind)
        return error_set(err, -EINVAL, "a drill is " DRILL_KIND_NAMES);
    if (drill.for_ms <= 0 || drill.for_ms > DRILL_MAX_MS)
        return error_set(err, -EINVAL, "a drill may last at most %s",
                         duration_format(DRILL_MAX_MS).text);

    struct pci_address pci = {""};
    int rc = make_key(monitor_state(monitor), kind, request, &pci, &drill.key, err);
    if (rc < 0 || (rc = check_node(monitor_state(monitor), err)) < 0)
        return rc;

    drill.key.drill = true;
    if (kind->rule == RULE_XID) {
        drill.seen.kind = OBSERVED_GPU_ERROR;
        drill.seen.error = (struct gpu_error_seen){
            pci, drill.key.code, .vendor = gpu_vendor_of_rule(drill.key.rule)->id};
    } else {
        drill.seen.message = (struct message_seen){rules[kind->rule].name};
        memcpy(drill.seen.message.subject, drill.key.subject, sizeof drill.key.subject);
    }
    *out = drill;
    return 0;
}

static struct observation drill_period(int64_t for_ms)
{
    return (struct observation){OBSERVED_DRILL, .source = SOURCE_AGENT, .drill = true,
                                .drill_for_ms = for_ms};
}

/* Whether the drill would take anything out. It runs the judge on a temporary node state. */
static bool drill_is_unhealthy(const struct drill *drill, const struct policy *policy)
{
    struct observation steps[] = {drill_period(drill->for_ms), drill->seen, {OBSERVED_TICK}};
    struct node_state *state = node_state_new("");
    for (size_t i = 0; i < ARRAY_LEN(steps); i++) {
        steps[i].boot = state->boot;
        judge_apply(state, policy, &steps[i], NULL);
    }
    const struct fault *fault = drill_fault(state);
    bool unhealthy = fault && fault_is_unhealthy(fault);
    node_state_free(state);
    return unhealthy;
}

/* `who` is printable. */
static void drill_begin(const struct drill *drill, struct monitor *monitor, const char *who)
{
    AUTO_FREE char *evidence = xasprintf("simulated in a drill by %s", who);
    AUTO_FREE char *message =
        xasprintf("%s began %s, for %s at most", who, fault_key_id(&drill->key).text,
                  duration_format(drill->for_ms).text);
    struct observation seen = drill->seen;
    seen.text = span_of(evidence);

    monitor_announce(monitor, "drill-began", STATUS_HEALTHY, message,
                     monitor_name_fault(&drill->key));
    monitor_observe(monitor, drill_period(drill->for_ms));
    monitor_observe(monitor, seen);
}

/* Slurm may first be read after the drill has begun. That is still before any write to it. */
static bool may_destroy_node(const struct drill_agent *agent, const struct drainer *drainer)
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
    if (!next.forced && may_destroy_node(&next, drainer))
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
        return "its command has disconnected";
    if (monitor_clock(agent->monitor)->boot_ms() >= agent->expires_ms)
        return "it has expired";
    if (!drill_is_on(monitor_state(agent->monitor)))
        return "the agent has reloaded its settings or its history";
    if (!fault)
        return "the settings turn its rule off";
    if (fault->state == FINDING_HISTORY)
        return "its finding has been cleared";
    return !agent->forced && may_destroy_node(agent, drainer) ? NEEDS_FORCE : NULL;
}

void drill_agent_review(struct drill_agent *agent, const struct drainer *drainer)
{
    if (!agent->client || !(agent->ended = why_it_ends(agent, drainer)))
        return;
    const struct fault_key *key = &agent->drill.key;
    AUTO_FREE char *message = xasprintf("%s is over: %s", fault_key_id(key).text, agent->ended);
    monitor_announce(agent->monitor, "drill-ended", STATUS_HEALTHY, message,
                     monitor_name_fault(key));
    monitor_observe(agent->monitor, drill_period(0));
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
    const struct finding *simulated = NULL, *real = NULL;
    AUTO(node_report_clear) struct node_report report = {0};
    monitor_node_report(agent->monitor, &report);
    for (size_t i = report.finding_count; i-- > 0;) {
        const struct finding *finding = &report.findings[i];
        if (finding->drill && finding->state != FINDING_HISTORY)
            simulated = finding;
        else if (finding_is_unhealthy(finding))
            real = finding;
    }
    // clang-format off
    return json_pack("{ss ss* so* ss ss* so so}",
        "id", agent->id,
        "ended", agent->ended,
        "finding", simulated ? finding_json(simulated) : NULL,
        "held_back", error_printable(&agent->held_back).text,
        "real", real ? real->id : NULL,
        "node", node_outline_json(&report),
        "brief", drill_observer_settings(monitor_config(agent->monitor), drainer != NULL));
    // clang-format on
}
