/* SPDX-License-Identifier: Apache-2.0 */
#include "engine/change_events.h"

#include "base/json_path.h"
#include "engine/event.h"
#include "judge/findings.h"
#include "judge/lifecycle.h"
#include "show/json.h"

struct bulletin bulletin_of(const struct node_state *state)
{
    struct bulletin bulletin = {
        .status = state->watch.on ? node_status(state) : STATUS_UNKNOWN,
        .by_drill = node_status(state) != node_status_without_drills(state),
    };
    for (size_t i = 0; i < SOURCE_COUNT; i++)
        bulletin.coverage[i] = state->sources[i].state;
    return bulletin;
}

/* Takes over `detail`. */
static void tell(const struct edition *edition, const char *type, enum status level,
                 const char *message, json_t *detail)
{
    json_array_append_new(edition->events, event_make(edition->site, edition->instance, type, level,
                                                      message, detail));
}

static void tell_finding(const struct edition *edition, const struct transition *change)
{
    static const char *const types[] = {
        [FINDING_HISTORY] = "finding-cleared",
        [FINDING_SILENCED] = "finding-silenced",
        [FINDING_PROBATION] = "finding-probation",
        [FINDING_ACTIVE] = "finding-active",
    };
    const struct fault *fault = node_state_find(edition->state, &change->key);
    /* What came and went while nobody watched is not acted on, but it may explain a reboot. */
    bool missed = fault && change->was == FINDING_HISTORY && fault->state == FINDING_HISTORY &&
                  fault->verdict.status == STATUS_UNHEALTHY && fault->ending != ENDING_PROBE;
    if (!fault || !(missed || transition_is_news(change, fault)))
        return;

    AUTO(finding_clear)
    struct finding finding = finding_make(edition->state, &edition->site->policy, fault);
    bool active = finding.state == FINDING_ACTIVE;
    AUTO_FREE char *message = xasprintf("%s: %s%s%s", finding.subject, finding.summary,
                                        fault->state == FINDING_ACTIVE ? "" : ". ",
                                        fault->state == FINDING_ACTIVE ? "" : finding.clears);
    json_t *detail = finding_json(&finding);
    json_object_set_new(detail, "was", json_string(finding_state_names[change->was]));
    tell(edition, missed ? "past-finding" : types[finding.state],
         active ? finding.status : STATUS_HEALTHY, message, detail);
}

static void tell_coverage(struct bulletin *last, const struct edition *edition, enum source source)
{
    const struct source_state *now = &edition->state->sources[source];
    bool blind = now->state == COVERAGE_BLIND;
    bool was_blind = last->coverage[source] == COVERAGE_BLIND;
    last->coverage[source] = now->state;
    if (blind == was_blind)
        return;

    AUTO_FREE char *message =
        xasprintf("%s is %s%s%s", source_names[source], coverage_state_names[now->state],
                  now->detail ? ": " : "", now->detail ? now->detail : "");
    tell(edition, blind ? "source-blind" : "source-ok", blind ? STATUS_UNKNOWN : STATUS_HEALTHY,
         message,
         json_pack("{ss ss ss?}", "source", source_names[source], "state",
                   coverage_state_names[now->state], "cause", now->detail));
}

static void tell_status(struct bulletin *last, const struct edition *edition)
{
    enum status was = last->status, now = node_status(edition->state);
    bool was_drill = last->by_drill;
    bool is_drill = now != node_status_without_drills(edition->state);
    last->status = now;
    last->by_drill = is_drill;
    if (now == was && is_drill == was_drill)
        return;

    const char *label = is_drill ? " in a drill" : was_drill && now < was ? " after a drill" : "";
    AUTO_FREE char *message =
        xasprintf("%s is %s%s", edition->state->name, status_names[now], label);
    tell(edition, "node-status", now, message,
         json_pack("{ss ss si so*}", "status", status_names[now], "was", status_names[was],
                   "relapses", (int)edition->state->watch.relapses, "drill",
                   *label ? json_true() : NULL));
}

void bulletin_update(struct bulletin *last, const struct edition *edition)
{
    for (size_t i = 0; i < edition->changes->count; i++)
        tell_finding(edition, &edition->changes->items[i]);
    for (enum source source = 0; source < SOURCE_COUNT; source++)
        tell_coverage(last, edition, source);
    tell_status(last, edition);
}

bool bulletin_made(const json_t *event)
{
    static const char *const starts[] = {"finding-", "past-finding", "source-", "node-status"};
    for (size_t i = 0; i < ARRAY_LEN(starts); i++)
        if (span_starts(span_of(tree_text(event, "event-type")), starts[i]))
            return true;
    return false;
}
