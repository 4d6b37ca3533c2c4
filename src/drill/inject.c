/* SPDX-License-Identifier: Apache-2.0 */
#include "drill/inject.h"

#include <errno.h>

#include "base/json_path.h"
#include "base/text.h"
#include "drill/kinds.h"
#include "judge/drill.h"

/* Only one that the node has, since a finding would add any other to its GPUs. */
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
    json_int_t code =
        kind->rule == RULE_XID ? json_integer_value(json_path_at(request, "code")) : 0;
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
    if (state->fault_count == FAULTS_MAX) /* it would displace real ones */
        return error_set(err, -ENOSPC, "%s has no room for another finding", state->name);
    if (drill_is_on(state))
        return error_set(err, -EBUSY, "another drill is on, until %s at the latest",
                         clock_format(state->watch.drill_until_wall_ms).text);
    return 0;
}

int drill_plan(const struct monitor *monitor, const json_t *request, struct drill *out,
               struct error *err)
{
    const struct drill_kind *kind = drill_kind_find(json_path_text(request, "kind"));
    struct drill drill = {
        .seen = {OBSERVED_MESSAGE, .source = SOURCE_AGENT, .count = 1, .drill = true},
        .for_ms = json_integer_value(json_path_at(request, "for_ms")),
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

static struct observation lasting(int64_t for_ms)
{
    return (struct observation){OBSERVED_DRILL, .source = SOURCE_AGENT, .drill = true,
                                .drill_for_ms = for_ms};
}

/* It asks the judge, of a node that is not there. */
bool drill_is_unhealthy(const struct drill *drill, const struct policy *policy)
{
    struct observation steps[] = {lasting(drill->for_ms), drill->seen, {OBSERVED_TICK}};
    struct node_state *state = node_state_new("");
    for (size_t i = 0; i < ARRAY_LEN(steps); i++) {
        steps[i].boot = state->boot;
        judge_apply(state, policy, &steps[i], NULL);
    }
    const struct fault *fault = drill_fault(state);
    bool grave = fault && fault_is_unhealthy(fault);
    node_state_free(state);
    return grave;
}

void drill_begin(const struct drill *drill, struct monitor *monitor, const char *who)
{
    AUTO_FREE char *evidence = xasprintf("made up for a drill by %s", who);
    AUTO_FREE char *message =
        xasprintf("%s began %s, for %s at most", who, fault_key_id(&drill->key).text,
                  duration_format(drill->for_ms).text);
    struct observation seen = drill->seen;
    seen.text = span_of(evidence);

    monitor_announce(monitor, "drill-began", STATUS_HEALTHY, message,
                     monitor_name_fault(&drill->key));
    monitor_observe(monitor, lasting(drill->for_ms));
    monitor_observe(monitor, seen);
}

void drill_end(const struct drill *drill, struct monitor *monitor, const char *why)
{
    AUTO_FREE char *message = xasprintf("%s is over: %s", fault_key_id(&drill->key).text, why);
    monitor_announce(monitor, "drill-ended", STATUS_HEALTHY, message,
                     monitor_name_fault(&drill->key));
    monitor_observe(monitor, lasting(0));
}
