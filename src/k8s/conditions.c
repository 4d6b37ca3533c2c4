/* SPDX-License-Identifier: Apache-2.0 */
#include "k8s/conditions.h"

#include "base/json_path.h"
#include "base/text.h"
#include "judge/lifecycle.h"
#include "k8s/names.h"

enum {
    FINDINGS_NAMED = 4,
    MESSAGE_SIZE = 4096, /* never filled, so no UTF-8 character is cut */
};

static const struct condition_type {
    const char *type;
    bool of_gpus;
    const char *fit_reason, *fit_message;
} condition_types[] = {
    {CONDITION_GPU, true, "GPUsFit", "Every GPU is fit."},
    {CONDITION_HOST, false, "HostFit", "The host is fit."},
};

/* In rising order. The highest among the findings sets the condition. */
enum severity {
    SEVERITY_FIT,
    SEVERITY_UNKNOWN,
    SEVERITY_AWAITING,
    SEVERITY_HELD_BACK,
    SEVERITY_OUT,
};

static const struct {
    const char *status, *reason, *prefix;
} severities[] = {
    [SEVERITY_UNKNOWN] = {"Unknown", REASON_COVERAGE_LOST, ""},
    [SEVERITY_AWAITING] = {"Unknown", REASON_AWAITING_BUDGET, "Waiting for the budget:  "},
    [SEVERITY_HELD_BACK] = {"Unknown", REASON_HELD_BACK,
                            "Held back by the budget, so still in service: "},
    [SEVERITY_OUT] = {"True", NULL, ""},
};

static enum severity severity_of(const struct condition_type *kind, const struct finding *finding)
{
    struct fault_key key = fault_key_make(finding->rule, finding->subject, 0);
    bool of_gpus = fault_is_about_gpus(&key) || gpu_vendor_of_rule(finding->rule);
    if (of_gpus != kind->of_gpus || !finding_state_sets_status(finding->state))
        return SEVERITY_FIT;
    if (finding->status != STATUS_UNHEALTHY)
        return finding->status == STATUS_UNKNOWN ? SEVERITY_UNKNOWN : SEVERITY_FIT;
    if (finding->certain || approval_allows(finding->approval))
        return SEVERITY_OUT;
    return finding_is_held_back(finding) ? SEVERITY_HELD_BACK : SEVERITY_AWAITING;
}

/* The text must not depend on the time, because each change causes a write to the Node. */
static void describe(char message[MESSAGE_SIZE], const struct finding *finding)
{
    text_append(message, MESSAGE_SIZE, "%s", finding->subject);
    if (finding->uuid)
        text_append(message, MESSAGE_SIZE, " (%s)", finding->uuid);
    text_append(message, MESSAGE_SIZE, ": %s; remedy %s%s. ", finding->summary,
                remedy_names[finding->remedy],
                finding->state == FINDING_PROBATION ? "; now on probation" : "");
}

static json_t *condition(const struct condition_type *kind, const char *status, const char *reason,
                         const char *message)
{
    return xcheck(json_pack("{ss ss ss ss}", "type", kind->type, "status", status, "reason", reason,
                            "message", message));
}

/* Returns NULL if no finding affects this condition. */
static json_t *from_findings(const struct condition_type *kind, const struct node_report *report)
{
    enum severity worst = SEVERITY_FIT;
    const struct finding *first = NULL, *end = report->findings + report->finding_count;
    for (const struct finding *finding = report->findings; finding < end; finding++) {
        if (severity_of(kind, finding) > worst) {
            worst = severity_of(kind, finding);
            first = finding;
        }
    }
    if (!first)
        return NULL;

    char message[MESSAGE_SIZE];
    size_t count = 0;
    text_copy(message, sizeof message, span_of(severities[worst].prefix));
    for (const struct finding *finding = first; finding < end; finding++)
        if (severity_of(kind, finding) == worst && ++count <= FINDINGS_NAMED)
            describe(message, finding);
    if (count > FINDINGS_NAMED)
        text_append(message, sizeof message, "There are more. ");
    text_append(message, sizeof message, "%s", first->next_step);
    AUTO_FREE char *reason =
        xasprintf("%s%s", first->drill ? DRILL_LABEL : "",
                  worst == SEVERITY_OUT ? first->reason : severities[worst].reason);
    return condition(kind, severities[worst].status, reason, message);
}

static const char *blind_reason(const struct node_state *state, enum source source)
{
    if (source == SOURCE_GPU_DRIVER && lifecycle_is_paused(state))
        return "Paused";
    if (source == SOURCE_GPU_DRIVER && (state->watch.driver_work || lifecycle_in_grace(state)))
        return "DriverNotReady";
    return severities[SEVERITY_UNKNOWN].reason;
}

static json_t *from_coverage(const struct condition_type *kind, const struct node_state *state)
{
    static const enum source gpu_sources[] = {SOURCE_GPU_DRIVER, SOURCE_PCI, SOURCE_AGENT,
                                              SOURCE_KERNEL_LOG, SOURCE_GPU_METRICS};
    static const enum source host_sources[] = {
        SOURCE_AGENT, SOURCE_KERNEL_LOG, SOURCE_PCIE,   SOURCE_NETWORK,  SOURCE_MEMORY,
        SOURCE_DISKS, SOURCE_SENSORS,    SOURCE_MOUNTS, SOURCE_SERVICES, SOURCE_COMMANDS};
    const enum source *sources = kind->of_gpus ? gpu_sources : host_sources;
    size_t count = kind->of_gpus ? ARRAY_LEN(gpu_sources) : ARRAY_LEN(host_sources);

    if (kind->of_gpus && state->sources[SOURCE_GPU_DRIVER].state == COVERAGE_ABSENT &&
        state->sources[SOURCE_PCI].state != COVERAGE_BLIND)
        return condition(kind, "False", "NoGPUs", "This node has no GPU that sickbay monitors.");
    for (size_t i = 0; i < count; i++) {
        const struct source_state *source = &state->sources[sources[i]];
        if (source->state != COVERAGE_BLIND)
            continue;
        AUTO_FREE char *message = xasprintf("%s is blind: %s", source_names[sources[i]],
                                            source->detail ? source->detail : "no cause given");
        return condition(kind, "Unknown", blind_reason(state, sources[i]), message);
    }
    return condition(kind, "False", kind->fit_reason, kind->fit_message);
}

json_t *conditions_make(const struct node_state *state, const struct node_report *report)
{
    json_t *list = json_array();
    for (const struct condition_type *kind = condition_types;
         kind < condition_types + ARRAY_LEN(condition_types); kind++) {
        json_t *found = from_findings(kind, report);
        json_array_append_new(list, found ? found : from_coverage(kind, state));
    }
    return list;
}

const json_t *node_condition(const json_t *node, const char *type)
{
    return json_path_find(json_path_at(node, "status", "conditions"), "type", type);
}

bool condition_is_drill(const json_t *condition)
{
    return span_starts(span_of(json_path_text(condition, "reason")), DRILL_LABEL);
}

static bool same_field(const json_t *a, const json_t *b, const char *key)
{
    return json_path_equals(a, key, json_path_text(b, key));
}

json_t *conditions_patch(const json_t *wanted, const json_t *node, bool heartbeat, int64_t now_ms)
{
    json_auto_t *list = json_array();
    struct time_text now = clock_format(now_ms);
    bool due = heartbeat;

    for (const struct condition_type *kind = condition_types;
         kind < condition_types + ARRAY_LEN(condition_types); kind++) {
        const json_t *was = node_condition(node, kind->type);
        json_t *entry = json_deep_copy(json_path_find(wanted, "type", kind->type));
        due |= !same_field(was, entry, "status") || !same_field(was, entry, "reason") ||
               !same_field(was, entry, "message");
        if (entry) { /* the API server does not set these times */
            const char *since = json_path_text(was, "lastTransitionTime");
            json_object_set_new(entry, "lastHeartbeatTime", json_string(now.text));
            json_object_set_new(
                entry, "lastTransitionTime",
                json_string(*since && same_field(was, entry, "status") ? since : now.text));
            json_array_append_new(list, entry);
        } else if (was) {
            json_array_append_new(list,
                                  json_pack("{ss ss}", "type", kind->type, "$patch", "delete"));
        }
    }
    return due ? json_pack("{s{sO}}", "status", "conditions", list) : NULL;
}
