/* SPDX-License-Identifier: Apache-2.0 */
#include "drill/steps.h"

#include <inttypes.h>

#include "base/json_path.h"
#include "base/text.h"
#include "k8s/conditions.h"
#include "k8s/device_plugin/devices.h"
#include "k8s/names.h"
#include "k8s/node_marks.h"
#include "model/mark.h"
#include "slurm/reason.h"

#define PENDING(...) error_set(detail, STEP_PENDING, __VA_ARGS__)
#define PASSED(...) error_set(detail, STEP_PASSED, __VA_ARGS__)
#define NOT_APPLICABLE(...) error_set(detail, STEP_NOT_APPLICABLE, __VA_ARGS__)
#define FAILED(...) error_set(detail, STEP_FAILED, __VA_ARGS__)

const char *const step_result_names[] = {"awaited", "passed", "not-applicable", "failed", NULL};

static bool is_set(const struct drill_run *run, enum setting_id id)
{
    return settings_flag(&run->observer.settings, id);
}

static bool finding_is(const struct drill_run *run, const char *flag)
{
    return json_is_true(json_path_at(run->finding, flag));
}

static bool is_about_gpu(const struct drill_run *run)
{
    return span_starts(span_of(json_path_text(run->finding, "subject")), "gpu/");
}

static bool is_unhealthy(const struct drill_run *run)
{
    return json_path_equals(run->finding, "status", "unhealthy") &&
           !json_path_equals(run->finding, "state", "silenced");
}

/* Whether the marks include this drill. An earlier drill does not count. */
static bool has_our_mark(const struct drill_run *run, const char *marks)
{
    AUTO_FREE char *word = xasprintf(" drill=%s ", json_path_text(run->started, "expires"));
    return strstr(marks, word) != NULL;
}

static const char *marks_of(const json_t *node)
{
    return json_path_text(node, "metadata", "annotations", ANNOTATION_MARKS);
}

static const json_t *our_condition(const struct drill_run *run)
{
    return node_condition(run->observer.node.reply,
                          is_about_gpu(run) ? CONDITION_GPU : CONDITION_HOST);
}

const char *drill_run_ended(const struct drill_run *run)
{
    const json_t *progress = run->agent.reply;
    if (!progress)
        return run->agent.error.text;
    if (!json_path_equals(progress, "id", json_path_text(run->started, "id")))
        return "the agent has restarted";
    return json_string_value(json_path_at(progress, "ended"));
}

static enum step_result check_finding(const struct drill_run *run, struct error *detail)
{
    if (!run->finding)
        return PENDING("the agent has no such finding");
    return PASSED("%s: %s (%s%s%s)", json_path_text(run->finding, "subject"),
                  json_path_text(run->finding, "summary"), json_path_text(run->finding, "status"),
                  is_unhealthy(run) ? ", " : "",
                  is_unhealthy(run) ? certainty_name(finding_is(run, "certain")) : "");
}

/* The message must match too, because a real fault can set the same condition. */
static enum step_result check_condition(const struct drill_run *run, struct error *detail)
{
    const json_t *condition = our_condition(run);
    bool is_decided = json_path_equals(condition, "status", "True") ||
                      json_path_equals(condition, "reason", DRILL_LABEL REASON_HELD_BACK);
    const char *summary = json_path_text(run->finding, "summary");
    bool is_shown = is_decided && strstr(json_path_text(condition, "message"), summary);
    if (!condition)
        return PENDING("the Node has no condition from sickbay");
    error_write(detail, "%s is %s (%s)", json_path_text(condition, "type"),
                json_path_text(condition, "status"), json_path_text(condition, "reason"));
    return is_shown ? STEP_PASSED : STEP_PENDING;
}

/* The step fails at once if the budget holds the finding back, because the next count is much
 * later. But a CLOUD node is held back by the settings, so that is not a failure. */
static enum step_result wait_for_removal(const struct drill_run *run, const char *missing,
                                         struct error *detail)
{
    const char *held_back = json_path_text(run->agent.reply, "held_back");
    if (finding_is(run, "held_back") && *held_back)
        return strstr(held_back, CLOUD_REFUSAL) ? NOT_APPLICABLE("%s", held_back)
                                                : FAILED("%s", held_back);
    return PENDING("%s%s", missing,
                   finding_is(run, "certain") ? ""
                                              : ", and the budget may need a longer --timeout");
}

static enum step_result check_taint(const struct drill_run *run, struct error *detail)
{
    const json_t *node = run->observer.node.reply;
    const char *key = settings_text(&run->observer.settings, SETTING_KUBERNETES_TAINT_KEY);
    const char *scope = settings_text(&run->observer.settings, SETTING_KUBERNETES_SCOPE);
    bool is_marked = has_our_mark(run, marks_of(node));
    bool is_tainted = json_path_find(json_path_at(node, "spec", "taints"), "key", key) != NULL;
    bool is_cordoned = json_is_true(json_path_at(node, "spec", "unschedulable"));

    /* The marks and the taint are written together. */
    if (is_marked && !is_tainted && is_about_gpu(run) && strcmp(scope, "gpu") == 0)
        return NOT_APPLICABLE("kubernetes.scope is gpu, so withdrawal is enough");
    if (!is_marked || !is_tainted)
        return wait_for_removal(
            run, is_tainted ? "the Node lacks the drill's mark" : "the Node is not tainted",
            detail);
    if (is_set(run, SETTING_KUBERNETES_CORDON) && !is_cordoned)
        return PENDING("the Node is tainted, but not cordoned");
    return PASSED("%s:" TAINT_EFFECT "%s", key, is_cordoned ? ", and cordoned" : "");
}

/* An inferred finding drains the node before the budget approves, and may still undo that. */
static enum step_result check_drain(const struct drill_run *run, struct error *detail)
{
    const char *reason = json_path_text(run->observer.drain.reply, "reason");
    if (has_our_mark(run, reason) && (finding_is(run, "certain") || strstr(reason, " budget=")))
        return PASSED("%s", reason);
    if (*reason && !reason_is_sickbay(reason))
        return FAILED("somebody else has taken the node out: %s", reason);
    return wait_for_removal(run, "the node is not drained", detail);
}

static enum step_result check_allocatable(const struct drill_run *run, struct error *detail)
{
    uint64_t was = node_count_devices(run->node_before).allocatable;
    uint64_t now = node_count_devices(run->observer.node.reply).allocatable;
    if (!run->node_before)
        return FAILED("the Node could not be read before the drill");
    if (now < was)
        return PASSED("fell from %" PRIu64 " to %" PRIu64, was, now);
    AUTO_FREE char *missing = xasprintf("it is still %" PRIu64, now);
    return wait_for_removal(run, missing, detail);
}

static enum step_result check_fleet(const struct drill_run *run, struct error *detail)
{
    const json_t *report = run->observer.fleet.reply;
    const json_t *shown =
        json_path_find(json_path_at(report, "findings"), "id", json_path_text(run->finding, "id"));
    if (!json_is_true(json_path_at(shown, "drill")) ||
        !json_path_equals(shown, "clears",
                          json_path_text(run->finding, "clears"))) /* which has its expiry */
        return PENDING("the server does not show the drill");
    return PASSED("the server shows the node as %s, in a drill", json_path_text(report, "status"));
}

/* What the drill has left in Kubernetes, or NULL. */
static const char *leftover_on_node(const struct drill_run *run)
{
    const json_t *node = run->observer.node.reply;
    struct fault_key cause = node_cause(node);
    bool was_withdrawn = run->steps[STEP_ALLOCATABLE].result == STEP_PASSED;
    if (!node)
        return run->observer.node.error.text;
    if (run->agent.reply ? has_our_mark(run, marks_of(node)) : cause.drill)
        return "the Node still has the drill's mark";
    if (condition_is_drill(our_condition(run)))
        return "the Node's condition still shows the drill";
    if (cause.rule[0])
        return NULL;
    if (node_restrictions(node))
        return "the Node is still taken out";
    if (was_withdrawn &&
        node_count_devices(node).allocatable < node_count_devices(run->node_before).allocatable)
        return "allocatable has not come back";
    return NULL;
}

static const char *leftover_in_slurm(const struct drill_run *run)
{
    const char *reason = json_path_text(run->observer.drain.reply, "reason");
    if (!run->observer.drain.reply)
        return run->observer.drain.error.text;
    return (run->agent.reply ? has_our_mark(run, reason) : reason_cause(reason).drill)
               ? "the node is still drained for the drill"
               : NULL;
}

static enum step_result check_return(const struct drill_run *run, struct error *detail)
{
    const struct drill_observer *observer = &run->observer;
    const char *leftover = drill_run_ended(run) ? NULL : "the agent still has the drill";
    if (!leftover && observer->kube)
        leftover = leftover_on_node(run);
    if (!leftover && is_set(run, SETTING_SLURM_ENABLED))
        leftover = leftover_in_slurm(run);
    if (leftover)
        return PENDING("%s", leftover);

    struct fault_key cause = node_cause(observer->node.reply);
    const char *real = json_path_text(run->agent.reply, "real");
    if (*real || (cause.rule[0] && !cause.drill))
        return NOT_APPLICABLE("the drill is over, but there is a real fault: %s",
                              *real ? real : fault_key_id(&cause).text);
    if (json_is_true(json_path_at(observer->drain.reply, "out")))
        return NOT_APPLICABLE("the drill is over, but the node is out for: %s",
                              json_path_text(observer->drain.reply, "reason"));
    if (!run->agent.reply)
        return FAILED("%s; this command has checked that no mark of the drill remains",
                      run->agent.error.text);
    if (!is_unhealthy(run) || finding_is(run, "held_back") || is_set(run, SETTING_DRY_RUN))
        return NOT_APPLICABLE("the drill is over, and the node was never taken out");
    return PASSED("%s is %s", observer->node_name,
                  json_path_text(run->agent.reply, "node", "status"));
}

/* The skip functions return why a step does not apply, or NULL. */

static const char *skip_removal(const struct drill_run *run)
{
    if (json_path_equals(run->finding, "state", "silenced"))
        return "the finding is silenced";
    if (!is_unhealthy(run))
        return "only an unhealthy finding takes anything out";
    return is_set(run, SETTING_DRY_RUN) ? "dry_run is on" : NULL;
}

static const char *skip_kubernetes(const struct drill_run *run)
{
    return run->observer.kube ? skip_removal(run) : "kubernetes.enabled is off";
}

static const char *skip_slurm(const struct drill_run *run)
{
    return is_set(run, SETTING_SLURM_ENABLED) ? skip_removal(run) : "slurm.enabled is off";
}

static const char *skip_allocatable(const struct drill_run *run)
{
    const json_t *node = run->node_before;
    bool by_proxy = is_set(run, SETTING_KUBERNETES_PROXY);
    if (skip_kubernetes(run))
        return skip_kubernetes(run);
    if (!is_about_gpu(run))
        return "the fault is not a GPU's";
    if (!by_proxy && !is_set(run, SETTING_KUBERNETES_BY_LABEL))
        return "kubernetes.proxy_device_plugin and withdraw_by_label are off";
    if (node && !node_count_devices(node).allocatable)
        return "the Node offers no GPUs";
    if (node && !by_proxy && strcmp(node_plugin_label(node), "true") != 0)
        return "the GPU Operator runs no device plugin here";
    return NULL;
}

static const char *skip_fleet(const struct drill_run *run)
{
    return settings_text(&run->observer.settings, SETTING_FLEET_URL) ? NULL
                                                                     : "fleet.url is not set";
}

static const struct step_row {
    const char *name;
    enum step_result (*check)(const struct drill_run *run, struct error *detail);
    const char *(*skip_reason)(const struct drill_run *run);
    enum source source; /* where the effect is read */
} rows[STEP_COUNT] = {
    [STEP_DETECTED] = {"detected", check_finding, NULL, SOURCE_AGENT},
    [STEP_CONDITION] = {"condition", check_condition, skip_kubernetes, SOURCE_KUBERNETES},
    [STEP_TAINT] = {"taint", check_taint, skip_kubernetes, SOURCE_KUBERNETES},
    [STEP_DRAIN] = {"drain", check_drain, skip_slurm, SOURCE_SLURM},
    [STEP_ALLOCATABLE] = {"allocatable", check_allocatable, skip_allocatable, SOURCE_DEVICE_PLUGIN},
    [STEP_FLEET] = {"fleet", check_fleet, skip_fleet, SOURCE_FLEET},
    [STEP_RETURN] = {"back in service", check_return, NULL, SOURCE_AGENT},
};

const char *drill_step_name(enum step_id id)
{
    return rows[id].name;
}

static enum step_result evaluate(const struct drill_run *run, const struct step_row *row,
                                 struct error *detail)
{
    const struct drill_observer *observer = &run->observer;
    const struct drill_answer *answer = row->source == SOURCE_SLURM   ? &observer->drain
                                        : row->source == SOURCE_FLEET ? &observer->fleet
                                                                      : &observer->node;
    if (!row->skip_reason)
        return row->check(run, detail);
    if (!run->finding)
        return run->steps[STEP_DETECTED].result ? NOT_APPLICABLE("nothing was detected")
                                                : STEP_PENDING;
    if (row->skip_reason(run))
        return NOT_APPLICABLE("%s", row->skip_reason(run));
    if (!answer->reply)
        return PENDING("it cannot be read back: %s", answer->error.text);
    return row->check(run, detail);
}

/* If the agent reports that source as blind, adds its error. */
static void add_agent_error(const struct drill_run *run, enum source source, struct error *detail)
{
    const json_t *coverage = json_path_find(json_path_at(run->agent.reply, "node", "coverage"),
                                            "source", source_names[source]);
    if (json_path_equals(coverage, "state", coverage_state_names[COVERAGE_BLIND]))
        text_append(detail->text, sizeof detail->text, "; the agent reports: %s",
                    json_path_text(coverage, "detail"));
}

void drill_step_review(struct drill_run *run, enum step_id id, int64_t after_ms,
                       const char *stop_reason)
{
    struct drill_step *step = &run->steps[id];
    if (step->result != STEP_PENDING)
        return;
    step->after_ms = after_ms;
    step->result = evaluate(run, &rows[id], &step->detail);
    if (step->result != STEP_PENDING || !stop_reason)
        return;

    step->result = STEP_FAILED;
    text_append(step->detail.text, sizeof step->detail.text, "; %s", stop_reason);
    if (id == STEP_RETURN) {
        add_agent_error(run, SOURCE_KUBERNETES, &step->detail);
        add_agent_error(run, SOURCE_SLURM, &step->detail);
    } else {
        add_agent_error(run, rows[id].source, &step->detail);
    }
}

void drill_run_clear(struct drill_run *run)
{
    drill_observer_clear(&run->observer);
    drill_answer_set(&run->agent, NULL);
    json_decref(run->node_before);
    json_decref(run->started);
    json_decref(run->finding);
}
