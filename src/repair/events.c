/* SPDX-License-Identifier: Apache-2.0 */
#include "repair/events.h"

#include "base/json_path.h"
#include "base/text.h"

enum {
    WORK_LISTED_MAX = 5
};

static const struct {
    const char *type, *name, *doing;
} phases[] = {
    [PHASE_WAITING] = {"repair-planned"},
    [PHASE_EVICTING] = {"action-evict", "eviction", "evicting the node's work"},
    [PHASE_RESETTING] = {"action-reset-gpu", "reset", "resetting "},
    [PHASE_REBOOTING] = {"action-reboot", "reboot", "rebooting the node"},
    [PHASE_PROVING] = {"action-proof", "proof", "running the proof command"},
};

struct evidence repair_cause(const struct fault *fault)
{
    if (!fault)
        return (struct evidence){""};
    const char *evidence = fault->evidence[0];
    return evidence_text("%s%s%s", fault_key_id(&fault->key).text, evidence ? ": " : "",
                         evidence ? evidence : "");
}

json_t *repair_list_gpus(const struct node_state *state, gpu_set gpus)
{
    json_t *list = json_array();
    for (size_t i = 0; i < state->gpu_count; i++)
        if (gpus & gpu_set_of(state, &state->gpus[i]))
            json_array_append_new(list, json_string(state->gpus[i].pci.text));
    return list;
}

/* Takes over `detail`. */
static void announce(struct repair_events *events, const char *type, enum status level,
                     const struct error *message, json_t *detail)
{
    if (events->cause.rule[0])
        json_object_update_new(detail, monitor_name_fault(&events->cause));
    json_object_set_new(detail, "dry_run",
                        json_boolean(monitor_config(events->monitor)->policy.dry_run));
    monitor_announce(events->monitor, type, level, error_printable(message).text, detail);
    events->last_message = span_hash(span_of(message->text));
}

static bool is_repeat(const struct repair_events *events, const struct error *message)
{
    return events->last_message == span_hash(span_of(message->text));
}

static struct error describe(const struct monitor *monitor, enum repair_phase phase,
                             const struct repair_plan *plan)
{
    json_auto_t *gpus =
        repair_list_gpus(monitor_state(monitor), phase == PHASE_RESETTING ? plan->gpus : 0);
    AUTO_FREE char *names = json_path_join(gpus, ", ");
    struct error message;
    error_write(&message, "%s%s%s %s %s",
                monitor_config(monitor)->policy.dry_run ? "would be " : "", phases[phase].doing,
                names, phase == PHASE_PROVING ? "after" : "for", repair_cause(plan->cause).text);
    return message;
}

void repair_announce_phase(struct repair_events *events, enum repair_phase phase,
                           const struct repair_plan *plan)
{
    const struct node_state *state = monitor_state(events->monitor);
    struct error message;
    events->cause = plan->cause->key;
    if (phase == PHASE_WAITING)
        error_write(&message, "a %s is due, once the node is idle, for %s", phases[plan->step].name,
                    fault_key_id(&events->cause).text);
    else
        message = describe(events->monitor, phase, plan);
    announce(events, phases[phase].type, STATUS_HEALTHY, &message,
             json_pack("{ss so si}", "step", phases[plan->step].name, "gpus",
                       repair_list_gpus(state, plan->gpus), "attempts",
                       (int)repair_count_attempts(state)));
}

void repair_announce_dry_run(struct repair_events *events, const struct repair_plan *plan)
{
    if (!plan->step) {
        events->last_message = 0;
        return;
    }
    struct error message = describe(events->monitor, plan->step, plan);
    if (!is_repeat(events, &message))
        repair_announce_phase(events, plan->step, plan);
}

void repair_announce_wait(struct repair_events *events, const struct repair_plan *plan,
                          const char *obstacle, json_t *work)
{
    struct error message;
    error_write(&message, "the %s waits: %s", phases[plan->step].name,
                obstacle ? obstacle : "the node is in use by");

    size_t named = 0;
    const char *name;
    const json_t *value;
    json_object_foreach (obstacle ? NULL : work, name, value)
        if (named++ < WORK_LISTED_MAX)
            text_append(message.text, sizeof message.text, "%s %s", named > 1 ? "," : "", name);
    if (named > WORK_LISTED_MAX)
        text_append(message.text, sizeof message.text, " and more");

    monitor_set_repair_wait(events->monitor,
                            (struct repair_wait){error_printable(&message), obstacle != NULL});
    if (plan->cause)
        events->cause = plan->cause->key;
    if (!is_repeat(events, &message))
        announce(events, "repair-waiting", obstacle ? STATUS_DEGRADED : STATUS_HEALTHY, &message,
                 json_pack("{ss}", "step", phases[plan->step].name));
}

void repair_announce_result(struct repair_events *events, enum repair_phase step,
                            enum repair_result result, int exit_code, const char *remark)
{
    static const char *const verbs[] = {[RESULT_DONE] = "succeeded",
                                        [RESULT_FAILED] = "failed",
                                        [RESULT_NOT_TAKEN] = "was postponed"};
    struct error message;
    error_write(&message, "the %s %s%s%s", phases[step].name, verbs[result], *remark ? ": " : "",
                remark);
    json_t *detail =
        json_pack("{ss ss}", "step", phases[step].name, "result", repair_result_names[result]);

    /* A proof uses the event of ParallelCluster's own GPU check, so that one metric counts both. */
    bool is_check = step == PHASE_PROVING && result != RESULT_NOT_TAKEN;
    if (is_check)
        json_object_update_new(detail, json_pack("{ss si}", "health-check-name", "Gpu",
                                                 "health-check-result", exit_code));
    announce(events, is_check ? "compute-node-health-check" : "repair-result",
             result == RESULT_FAILED ? STATUS_DEGRADED : STATUS_HEALTHY, &message, detail);
}
