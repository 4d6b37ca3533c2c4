/* SPDX-License-Identifier: Apache-2.0 */
#include "slurm/drainer.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/json_path.h"
#include "base/random.h"
#include "base/text.h"
#include "slurm/own_reasons.h"
#include "slurm/reason.h"

enum {
    UNHEALTHY_READ_MS = 10000,
    HEALTHY_READ_MS = 300000,
    BACK_OFF_FIRST_MS = 1000,
    BACK_OFF_MAX_MS = 30000,
};

static int64_t uptime_ms(const struct drainer *drainer)
{
    return monitor_clock(drainer->monitor)->uptime_ms();
}

void drain_request_run(void *argument)
{
    struct drain_request *request = argument;
    const char *node = request->node.text;
    if (request->kind == DRAIN_REQUEST_READ)
        request->rc = drain_read(&request->slurm, node, &request->view, &request->err);
    else if (request->kind == DRAIN_REQUEST_WRITE)
        request->rc = drain_write(&request->slurm, node, request->change, request->reason,
                                  &request->view, &request->err);
    else
        request->rc = drain_count_marks(&request->slurm, node, request->certain,
                                        &request->mark_count, &request->err);
}

void drain_request_clear(struct drain_request *request)
{
    slurm_clear(&request->slurm);
    free(request->reason);
    json_decref(request->mark_count.by_rule);
    memset(request, 0, sizeof *request);
}

static void request_count(void *context, struct mark_count_query query UNUSED)
{
    ((struct drainer *)context)->count_wanted = true;
}

void drainer_init(struct drainer *drainer, struct monitor *monitor, int64_t timeout_ms)
{
    *drainer = (struct drainer){monitor,
                                timeout_ms,
                                {monitor, request_count, drainer},
                                .dry_run = monitor_config(monitor)->policy.dry_run};
}

void drainer_clear(struct drainer *drainer)
{
    free(drainer->last_reason);
}

void drainer_configure(struct drainer *drainer, bool new_state)
{
    if (new_state || drainer->dry_run != monitor_config(drainer->monitor)->policy.dry_run) {
        drainer->dry_run = monitor_config(drainer->monitor)->policy.dry_run;
        drainer->view_ms = 0;
        free(STEAL(drainer->last_reason));
    }
    budget_client_retry(&drainer->budget_client);
    drainer_read_now(drainer);
}

static bool is_unhealthy(const struct drainer *drainer)
{
    const struct node_state *state = monitor_state(drainer->monitor);
    for (size_t i = 0; i < state->fault_count; i++)
        if (fault_status(state->faults[i]) == STATUS_UNHEALTHY)
            return true;
    return false;
}

/* Whether a GPU certainly needs a reboot, which explains why slurmd finds too few. */
static bool has_lost_gpu(const struct drainer *drainer)
{
    const struct node_state *state = monitor_state(drainer->monitor);
    for (size_t i = 0; i < state->fault_count; i++) {
        const struct fault *fault = state->faults[i];
        if (fault->state == FINDING_ACTIVE && fault_acts(fault) && !fault->key.drill &&
            fault->verdict.certain && fault->verdict.remedy == REMEDY_REBOOT &&
            fault_is_about_gpus(&fault->key))
            return true;
    }
    return false;
}

static bool is_ours(const struct drainer *drainer)
{
    return drainer->owner == OWNER_SICKBAY || drainer->owner == OWNER_SICKBAY_REPLACED;
}

/* Whether somebody else has taken the node out. If Slurm did it for a GPU that is lost, it was only
 * quicker than sickbay, which then takes the drain over. */
static bool is_external(const struct drainer *drainer)
{
    return drainer->owner == OWNER_OTHER ||
           (drainer->owner == OWNER_SLURM_FOR_GPUS && !has_lost_gpu(drainer));
}

/* Returns the node's reason if it is sickbay's to adopt, or else "". */
static const char *adoptable_reason(const struct drainer *drainer)
{
    return drainer->owner == OWNER_SICKBAY || drainer->owner == OWNER_NHC ? drainer->view.reason
                                                                          : "";
}

static json_t *owner_record(const struct drainer *drainer)
{
    json_t *saved = monitor_drain_record(drainer->monitor);
    if (!json_is_object(json_object_get(saved, "owner")))
        json_object_set_new(saved, "owner", json_object());
    return json_object_get(saved, "owner");
}

void drainer_read_now(struct drainer *drainer)
{
    drainer->next_read_ms = drainer->retry_ms = 0;
    drainer->read_requested_ms = uptime_ms(drainer);
}

static void record_action(struct drainer *drainer, const char *type, const struct fault_key *cause,
                          const char *message)
{
    json_t *detail = monitor_name_fault(cause);
    json_object_set_new(detail, "dry_run", json_boolean(drainer->dry_run));
    monitor_announce(drainer->monitor, type, STATUS_HEALTHY, message, detail);
}

static void record_write(struct drainer *drainer, const char *was, const char *now)
{
    bool out = reason_is_sickbay(now);
    struct fault_key cause = reason_cause(out ? now : was);
    bool became_real = reason_cause(was).drill && !cause.drill;
    if (reason_is_sickbay(was) == out && !became_real)
        return;

    static const char *const verbs[2][2] = {{"resumed", "drained"},
                                            {"would resume", "would drain"}};
    struct error message;
    error_write(&message, "%s the node", verbs[drainer->dry_run][out]);
    if (cause.rule[0])
        text_append(message.text, sizeof message.text, " %s %s", out ? "for" : "after",
                    fault_key_id(&cause).text);
    record_action(drainer, out ? "action-drain" : "action-undrain", &cause, message.text);
}

static void forget_dry_run(struct drainer *drainer)
{
    json_object_del(monitor_drain_record(drainer->monitor), "reason");
    json_object_del(monitor_drain_record(drainer->monitor), "seen");
}

static void set_last_reason(struct drainer *drainer, const char *reason)
{
    free(drainer->last_reason);
    drainer->last_reason = xstrdup(reason);
    if (drainer->dry_run)
        json_object_set_new(monitor_drain_record(drainer->monitor), "reason", json_string(reason));
    else
        forget_dry_run(drainer);
}

/* In a dry run, returns the reason that would have been written. */
static const char *current_reason(const struct drainer *drainer)
{
    return drainer->dry_run && drainer->last_reason && !is_external(drainer)
               ? drainer->last_reason
               : adoptable_reason(drainer);
}

/* Power saving can clear a drain when it turns the node off. With a new drain, Slurm would never
 * turn the node on again, and it would not be checked again. No job can start in this state. */
static bool may_drain(const struct drainer *drainer)
{
    return !is_external(drainer) &&
           (drainer->view.is_out || drainer->view.power != POWER_GOING_DOWN);
}

static struct mark_source_state read_mark_source(const struct drainer *drainer, const char *wanted)
{
    const struct drain_view *view = &drainer->view;
    if (drainer->view_ms && view->is_cloud &&
        !run_config_flag(monitor_config(drainer->monitor), SETTING_SLURM_DRAIN_CLOUD))
        return (struct mark_source_state){.error = CLOUD_REFUSAL};
    /* A node that somebody else has taken out does not need the budget. */
    return (struct mark_source_state){
        .ready = drainer->view_ms && !drainer->failures && may_drain(drainer),
        .error = drainer->failures ? drainer->error.text : NULL,
        .shows_pending = wanted && strcmp(wanted, current_reason(drainer)) == 0,
    };
}

/* Keeps what Slurm reported for as long as the drain lasts. */
static char *add_report(const struct drainer *drainer, const char *reason)
{
    return reason_add_report(reason, drainer->view.is_out ? drainer->view.reason : "");
}

/* Returns NULL if the node should be in service. */
static char *wanted_reason(const struct drainer *drainer)
{
    const struct monitor *monitor = drainer->monitor;
    AUTO_FREE char *reason =
        reason_make(monitor_state(monitor), &monitor_config(monitor)->policy,
                    monitor_boot_id(monitor), drainer->budget_client.claim.rule);
    return reason ? add_report(drainer, reason) : NULL;
}

/* Returns the change that the node needs. With a change, sets *out_reason for the caller to own. */
static enum drain_change plan_write(const struct drainer *drainer, const char *wanted,
                                    char **out_reason)
{
    const struct drain_view *view = &drainer->view;
    bool holds_drain = is_ours(drainer) || drainer->owner == OWNER_NHC;
    const char *obstacle = drain_view_resume_obstacle(view);

    if (!wanted && holds_drain && !obstacle) {
        *out_reason = xstrdup(REASON_RETURNED);
        return CHANGE_RESUME;
    }
    if (holds_drain || (wanted && may_drain(drainer))) {
        AUTO_FREE char *waiting = xasprintf(REASON_RECOVERED "%s", obstacle ?: "");
        AUTO_FREE char *reason = wanted ? xstrdup(wanted) : add_report(drainer, waiting);
        if (view->is_drained && strcmp(reason, view->reason) == 0)
            return CHANGE_NONE;
        *out_reason = STEAL(reason);
        return CHANGE_DRAIN;
    }
    /* With no marks, the reason of a node that is out may be a person's text about sickbay. */
    if (view->is_out ? !reason_cause(view->reason).rule[0] : !reason_is_sickbay(view->reason))
        return CHANGE_NONE;

    /* The marks are stale. What Slurm has appended to them says why the node is down. */
    struct span appended = span_of(own_reason_appended(view->reason));
    *out_reason =
        xstrdup(view->is_out && span_take(&appended, " : ") ? appended.at : REASON_RETURNED);
    return CHANGE_REASON;
}

static int64_t read_due_ms(const struct drainer *drainer)
{
    return drainer->next_read_ms && (is_unhealthy(drainer) || is_ours(drainer))
               ? MIN(drainer->next_read_ms, drainer->view_ms + UNHEALTHY_READ_MS)
               : drainer->next_read_ms;
}

static void write_in_dry_run(struct drainer *drainer, const char *wanted)
{
    if (!may_drain(drainer) || strcmp(wanted, current_reason(drainer)) == 0)
        return;
    record_write(drainer, current_reason(drainer), wanted);
    set_last_reason(drainer, wanted);
    drainer->next_read_ms = 0; /* so that a request follows, as after a real write */
}

void drainer_next(struct drainer *drainer, struct drain_request *out)
{
    AUTO_FREE char *pending = wanted_reason(drainer);
    budget_client_review(&drainer->budget_client, (struct isolatable){0},
                         read_mark_source(drainer, pending));
    AUTO_FREE char *wanted = wanted_reason(drainer);
    int64_t now_ms = uptime_ms(drainer);

    if (drainer->view_ms && drainer->dry_run)
        write_in_dry_run(drainer, wanted ?: "");
    else if (drainer->view_ms && now_ms >= drainer->retry_ms)
        out->change = plan_write(drainer, wanted, &out->reason);
    if (now_ms < drainer->retry_ms && !drainer->count_wanted)
        return;
    if (out->change) {
        out->kind = DRAIN_REQUEST_WRITE;
        out->view = drainer->view;
    } else if (drainer->count_wanted) {
        out->kind = DRAIN_REQUEST_COUNT;
        out->certain = drainer->budget_client.query.marks == MARKS_CERTAIN;
        drainer->count_wanted = false;
    } else if (drainer->failures || now_ms >= read_due_ms(drainer)) {
        out->kind = DRAIN_REQUEST_READ;
    } else {
        return;
    }
    out->slurm = slurm_make(&monitor_config(drainer->monitor)->settings, drainer->timeout_ms);
    out->node = slurm_node_name(&monitor_config(drainer->monitor)->settings);
    out->began_ms = now_ms;
}

int64_t drainer_due_ms(const struct drainer *drainer)
{
    int64_t due_ms = budget_client_due_ms(&drainer->budget_client);
    return MIN(due_ms > uptime_ms(drainer) ? due_ms : INT64_MAX,
               drainer->failures ? drainer->retry_ms : read_due_ms(drainer));
}

static void handle_failure(struct drainer *drainer, const struct drain_request *request)
{
    drainer->retry_ms =
        uptime_ms(drainer) +
        random_back_off_ms(drainer->failures, BACK_OFF_FIRST_MS, BACK_OFF_MAX_MS, 0);
    drainer->failures++;
    drainer->error = request->err;
    drainer->failed_ms = request->began_ms;
    monitor_cover(drainer->monitor, SOURCE_SLURM, COVERAGE_BLIND, request->err.text);
    if (request->kind == DRAIN_REQUEST_WRITE)
        budget_client_write_failed(&drainer->budget_client, request->err.text);
}

static void record_take_over(struct drainer *drainer, struct fault_key cause)
{
    struct error message;
    error_write(&message, "%s over the drain for %s", drainer->dry_run ? "would take" : "took",
                drainer->view.reason);
    record_action(drainer, "action-take-over", &cause, error_printable(&message).text);
}

static struct fault_key nhc_cause(void)
{
    return fault_key_make(rules[RULE_NHC_DRAIN].name, rules[RULE_NHC_DRAIN].about, 0);
}

/* Call it before the drainer takes the new view. */
static void record_real_write(struct drainer *drainer, const struct drain_request *request)
{
    const char *recorded = owner_recorded_reason(owner_record(drainer));
    const char *was = !is_ours(drainer) ? "" : *recorded ? recorded : drainer->view.reason;
    const char *now = request->change == CHANGE_DRAIN ? request->reason : "";
    bool is_new_report =
        span_hash(reason_report(was)) != span_hash(reason_report(drainer->view.reason));

    if (drainer->owner == OWNER_SLURM_FOR_GPUS)
        record_take_over(drainer, reason_cause(now));
    else if (drainer->owner == OWNER_SICKBAY_REPLACED && is_new_report)
        record_take_over(drainer, reason_cause(was));
    record_write(drainer, was, now);
    set_last_reason(drainer, now);
}

/* A dry run does not change the real reason. It saves the reason that it would have written as
 * "reason", and the real one (sickbay's or NHC's) as "seen". It uses the saved reason until the
 * real one changes. The saved reason is not evidence of a fault, so it is never adopted. */
static void resume_dry_run(struct drainer *drainer)
{
    json_t *drain_record = monitor_drain_record(drainer->monitor);
    const char *seen = adoptable_reason(drainer);
    if (!json_path_equals(drain_record, "seen", seen)) {
        forget_dry_run(drainer);
        json_object_set_new(drain_record, "seen", json_string(seen));
        if (drainer->owner == OWNER_NHC)
            record_take_over(drainer, nhc_cause());
    }
    if (!drainer->last_reason && json_path_at(drain_record, "reason"))
        drainer->last_reason = xstrdup(json_path_text(drain_record, "reason"));
}

/* NHC's reason does not say which sickbay check would fail. So the node starts a probation, during
 * which the checks find any fault that remains. */
static char *mark_for_nhc(void)
{
    const struct rule *rule = &rules[RULE_NHC_DRAIN];
    struct mark mark = {.from_event = true, .on_probation = true, .approval = APPROVAL_GRANTED};
    text_copy(mark.rule, sizeof mark.rule, span_of(rule->name));
    text_copy(mark.subject, sizeof mark.subject, span_of(rule->about));
    return xstrdup(mark_format(&mark).text);
}

/* Returns whether it adopted marks. A sickbay reason that this process did not write is from an
 * earlier run, or from `sickbay stalls`. If somebody else has resumed the node, other nodes may
 * have taken its place in the budget, so its findings ask again. */
static bool adopt(struct drainer *drainer, bool was_out)
{
    const char *reason = adoptable_reason(drainer);
    bool is_nhc = drainer->owner == OWNER_NHC;
    bool is_new = *reason && !drainer->dry_run &&
                  (!drainer->last_reason || strcmp(reason, drainer->last_reason) != 0);
    bool was_resumed = was_out && !drainer->view.is_out && !drainer->dry_run;
    if (drainer->dry_run)
        resume_dry_run(drainer);
    else if (is_nhc && is_new)
        record_take_over(drainer, nhc_cause());
    else if (drainer->owner == OWNER_SICKBAY_REPLACED)
        return false; /* the findings keep their places in the budget, though no mark shows them */
    if (drainer->last_reason && !is_new && !was_resumed)
        return false;
    /* A dry run creates no finding for NHC's drain. The drain stays, so each run would create the
     * finding again. */
    AUTO_FREE char *marks = is_nhc && is_new ? mark_for_nhc() : reason_marks(reason);
    budget_client_adopt(drainer->monitor, span_of(marks));
    set_last_reason(drainer, reason);
    return true;
}

static void report_coverage(const struct drainer *drainer, const char *node)
{
    AUTO_FREE char *detail = xasprintf("node %s%s%s", node, drainer->dry_run ? ", dry run" : "",
                                       is_external(drainer) ? ", taken out by somebody else" : "");
    monitor_cover(drainer->monitor, SOURCE_SLURM, COVERAGE_OK, detail);
}

bool drainer_handle_result(struct drainer *drainer, const struct drain_request *request)
{
    if (request->kind == DRAIN_REQUEST_COUNT) {
        budget_client_counted(&drainer->budget_client,
                              request->rc < 0 ? NULL : &request->mark_count, request->err.text);
        return false;
    }
    if (request->rc < 0) {
        handle_failure(drainer, request);
        return false;
    }

    bool has_written = request->rc > 0, was_out = drainer->view.is_out;
    if (has_written)
        record_real_write(drainer, request);
    drainer->view = request->view;
    drainer->owner =
        owner_update(owner_record(drainer), &drainer->view, monitor_boot_id(drainer->monitor),
                     monitor_clock(drainer->monitor)->wall_ms());
    bool has_adopted = !has_written && adopt(drainer, was_out);
    if (is_external(drainer))
        budget_client_write_failed(&drainer->budget_client, "somebody else has taken the node out");
    if (!drainer->view_ms && drainer->failures)
        budget_client_retry(&drainer->budget_client);

    drainer->view_ms = request->began_ms;
    drainer->next_read_ms =
        uptime_ms(drainer) + HEALTHY_READ_MS / 2 + (int64_t)(random_number() % HEALTHY_READ_MS);
    /* If drainer_read_now() was called during this request, read again. */
    if (request->began_ms < drainer->read_requested_ms)
        drainer->next_read_ms = 0;
    drainer->failures = 0;
    report_coverage(drainer, request->node.text);
    return has_adopted;
}

bool drainer_is_cloud_node(const struct drainer *drainer)
{
    return drainer->view.is_cloud;
}

void drainer_metrics(const struct drainer *drainer, double figures[FIGURE_COUNT])
{
    if (drainer->view_ms)
        figures[FIGURE_DRAINED] = is_ours(drainer);
    figures[FIGURE_BUDGET_EXCEEDED] =
        drainer->budget_client.exceeded || figures[FIGURE_BUDGET_EXCEEDED] == 1;
}

bool drainer_may_refuse(const struct drainer *drainer)
{
    const struct node_state *state = monitor_state(drainer->monitor);
    for (size_t i = 0; i < state->fault_count; i++) {
        const struct fault *fault = state->faults[i];
        bool may_act = fault_needs_approval(fault) && fault->approval == APPROVAL_UNASKED;
        if ((fault_acts(fault) || may_act) && !fault->key.drill)
            return true;
    }
    return false;
}

enum admission drainer_admission(const struct drainer *drainer, int64_t since_ms)
{
    const struct node_state *state = monitor_state(drainer->monitor);
    bool acts = false, seen = drainer->view_ms >= since_ms;
    for (size_t i = 0; i < state->fault_count; i++)
        acts |= fault_acts(state->faults[i]) && !state->faults[i]->key.drill;

    if (acts && seen && !drainer->dry_run && is_ours(drainer))
        return ADMISSION_REFUSE;
    bool cannot_drain = drainer->dry_run || (seen && !may_drain(drainer)) ||
                        (drainer->failures && drainer->failed_ms >= since_ms);
    return drainer_may_refuse(drainer) && !cannot_drain ? ADMISSION_UNDECIDED : ADMISSION_ADMIT;
}

json_t *drainer_answer(const struct drainer *drainer, int64_t since_ms)
{
    bool refused = drainer_admission(drainer, since_ms) == ADMISSION_REFUSE;
    return json_pack("{sb ss ss? ss?}", "admit", !refused, "status",
                     status_names[monitor_report(drainer->monitor).status], "reason",
                     refused ? drainer->view.reason : NULL, "trouble",
                     drainer->failures ? error_printable(&drainer->error).text : NULL);
}
