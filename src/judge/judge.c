/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/judge.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "config/tuning.h"
#include "judge/budget/mark_import.h"
#include "judge/device_count.h"
#include "judge/drill.h"
#include "judge/gpu/backend.h"
#include "judge/gpu/gpu_snapshot.h"
#include "judge/gpu/inventory.h"
#include "judge/gpu/telemetry.h"
#include "judge/host/host_items.h"
#include "judge/lifecycle.h"
#include "judge/message.h"
#include "judge/reading.h"
#include "judge/repair_plan.h"

static void note_change(struct transitions *changes, const struct transition *transition)
{
    for (size_t i = 0; i < changes->count; i++)
        if (fault_key_compare(&changes->items[i].key, &transition->key) == 0)
            return;
    if (changes->count == FAULTS_MAX)
        return;
    changes->items = xgrow(changes->items, changes->count, sizeof *transition);
    changes->items[changes->count++] = *transition;
}

void transitions_keep_first(struct transitions *changes, const struct transitions *later)
{
    for (size_t i = 0; i < later->count; i++)
        note_change(changes, &later->items[i]);
}

void transitions_clear(struct transitions *transitions)
{
    free(transitions->items);
    *transitions = (struct transitions){0};
}

static void judge_tick(const struct judge_step *step)
{
    for (size_t i = 0; i < step->state->fault_count; i++)
        message_end_if_quiet(step, step->state->faults[i]);
    drill_tick(step);
    if (step->state->watch.on)
        lifecycle_tick(step);
    else
        lifecycle_note_boot(step, step->observation->watch.since_boot_ms);
    device_count_tick(step);
    repair_plan_judge_hand_over(step);
}

static bool was_logged_while_watched(const struct watch *watch, const struct fault *fault)
{
    return watch->on && fault->last_ms != TIME_UNKNOWN &&
           fault->last_ms >= watch->tick_wall_ms - watch->age_ms;
}

static void judge_boot(const struct judge_step *step)
{
    struct node_state *state = step->state;
    if (step->observation->boot <= state->boot)
        return;
    state->boot = step->observation->boot;
    for (size_t i = 0; i < state->fault_count; i++) {
        struct fault *fault = state->faults[i];
        if (fault->boot >= state->boot)
            continue;
        fault->earlier_count = fault->count;
        /* A part can fail and the node reboot between two reads of the log. */
        fault->established |=
            fault_awaits_new_part(fault) && was_logged_while_watched(&state->watch, fault);
        step_end(step, fault, ENDING_BOOT);
    }
    for (size_t i = 0; i < state->gpu_count; i++) {
        state->gpus[i].raised = 0;
        state->gpus[i].exported_error.value = 0;
        state->gpus[i].device_number = (struct reading){0};
    }
    state->trend_count = 0;
    repair_note_boot(state);
}

/* The settings may have changed since the fault was judged, and may change back. */
static void apply_settings(const struct judge_step *step, struct fault *fault)
{
    const struct rule *rule = policy_rule(step->policy, fault->key.rule);
    struct verdict verdict = fault->is_tuned ? fault->untuned : fault->verdict;
    if (rule->code_name)
        verdict = gpu_judge_of(fault)->reclassify(step->policy, fault, verdict);
    else if (span_starts(span_of(fault->key.rule), "site."))
        verdict = rule_verdict(rule); /* healthy if the site has removed the rule */
    verdict.unconfirmed = fault->verdict.unconfirmed;

    if (policy_mode(step->policy, fault->key.rule) == MODE_OFF ||
        (fault->state == FINDING_PROBATION &&
         step_tune(step, fault->key.rule, verdict).status != STATUS_UNHEALTHY))
        step_close(step, fault, ENDING_SETTINGS);
    else if (fault->state == FINDING_ACTIVE)
        step_force_verdict(step, fault, verdict);
}

static void judge_watch(const struct judge_step *step)
{
    const struct watch_seen *seen = &step->observation->watch;
    struct watch *watch = &step->state->watch;
    bool fresh = seen->rebooted || !watch->on;

    drill_stop(step); /* a drill ends when the agent restarts or the settings change */
    watch->on = true;
    watch->watcher = seen->watcher;
    /* An agent reports these again. Without one they would be out of date. */
    step->state->device_count = (struct device_count){0};
    step->state->repair.has_runner = false;
    step->state->repair.blind_age_ms = watch->age_ms;
    watch->tick_wall_ms = step->observation->time_ms;
    if (seen->rebooted) {
        watch->paused_until_ms = 0;
        judge_boot(step);
        for (size_t i = 0; i < step->state->fault_count; i++)
            step->state->faults[i]->counting = false;
    }
    if (fresh)
        lifecycle_note_boot(step, seen->since_boot_ms);
    if (fresh && seen->since_boot_ms.known)
        lifecycle_start_grace(step, (int64_t)seen->since_boot_ms.value);
    for (size_t i = 0; i < step->state->fault_count; i++) {
        apply_settings(step, step->state->faults[i]);
        if (watch->dry_run && !step->policy->dry_run)
            step->state->faults[i]->approval = APPROVAL_UNASKED;
    }
    watch->dry_run = step->policy->dry_run;
    if (seen->history_lost)
        message_report(step, RULE_HISTORY_LOST,
                       "neither history.db nor checkpoint.json says what this node had");
}

static void judge_driver_load(const struct judge_step *step)
{
    int64_t loaded_ms = step->observation->time_ms;
    if (step_is_current(step))
        lifecycle_start_grace(
            step, loaded_ms == TIME_UNKNOWN ? 0 : step->state->watch.tick_wall_ms - loaded_ms);

    for (size_t i = 0; i < step->state->fault_count; i++) {
        struct fault *fault = step->state->faults[i];
        if (!step_comes_after(step, fault))
            continue;
        fault_note_reset(step, fault, ENDING_DRIVER_LOAD);
        if (policy_rule(step->policy, fault->key.rule)->ended_by & ENDED_BY_DRIVER_LOAD)
            step_end(step, fault, ENDING_DRIVER_LOAD);
    }
}

static void judge_coverage(const struct judge_step *step)
{
    const struct observation *seen = step->observation;
    node_state_set_coverage(step->state, seen->source, seen->coverage.state, seen->text);
    step->state->sources[seen->source].partial = seen->coverage.partial;

    if (seen->coverage.state == COVERAGE_BLIND && source_sets_status(seen->source))
        step->state->repair.blind_age_ms = step->state->watch.age_ms;

    if (seen->coverage.state == COVERAGE_UNUSED && seen->source == SOURCE_KUBERNETES) {
        message_set(step, RULE_OVERCOUNT, NULL);
        message_set(step, RULE_UNDERCOUNT, NULL);
    }
    if (seen->coverage.state == COVERAGE_UNUSED && seen->source == SOURCE_JOBS)
        message_set(step, RULE_FS_STALL, NULL);

    bool probe_blind = seen->source == SOURCE_GPU_DRIVER && seen->coverage.state == COVERAGE_BLIND;
    for (size_t i = 0; probe_blind && i < step->state->gpu_count; i++)
        if (step->state->gpus[i].presence == GPU_ANSWERED)
            step->state->gpus[i].presence = GPU_SILENT;
}

static void judge_gpu_uuid(const struct judge_step *step)
{
    const struct gpu_uuid_seen *seen = &step->observation->gpu;
    struct gpu_state *gpu = node_state_gpu(step->state, seen->pci.text);
    if (gpu && (step_is_current(step) || !gpu->uuid[0]))
        gpu_set_uuid(gpu, seen->uuid);
}

static void judge_gpu_error(const struct judge_step *step)
{
    gpu_judges[step->observation->error.vendor]->judge_error(step);
}

static void judge_switch_error(const struct judge_step *step)
{
    gpu_judges[step->observation->switch_error.vendor]->judge_switch_error(step);
}

static void judge_mark(const struct judge_step *step)
{
    struct fault *fault = mark_import_judge(step);
    if (fault)
        apply_settings(step, fault);
}

static void judge_approval(const struct judge_step *step)
{
    const struct approval_seen *seen = &step->observation->budget;
    struct fault *fault = step_find(step, fault_key_make(seen->rule, seen->subject, seen->code));
    if (fault && fault_needs_approval(fault))
        fault->approval = seen->approval;
}

static void judge_driver_work(const struct judge_step *step)
{
    struct node_state *state = step->state;
    if (state->watch.driver_work == DRIVER_CHANGING)
        lifecycle_start_grace(step, 0);
    state->watch.driver_work = step->observation->driver_work;
    if (state->watch.driver_work == DRIVER_CHANGING)
        lifecycle_note_probe_stop(step);
    for (size_t i = 0; i < state->fault_count; i++)
        if (lifecycle_ignores(state, policy_rule(step->policy, state->faults[i]->key.rule)))
            step_close(step, state->faults[i], ENDING_DRIVER_WORK);
}

bool operator_command_clears(const char *target, const struct fault *fault)
{
    /* Only `accept` ends history.lost, because that accepts the present hardware. */
    if (fault->state == FINDING_HISTORY || fault_is_of(fault, RULE_HISTORY_LOST))
        return false;
    return *target ? fault_key_matches(&fault->key, target)
                   : fault->verdict.status != STATUS_HEALTHY;
}

static void judge_clear(const struct judge_step *step)
{
    struct node_state *state = step->state;
    for (size_t i = 0; i < state->fault_count; i++) {
        struct fault *fault = state->faults[i];
        if (!operator_command_clears(step->observation->command.target, fault))
            continue;
        state->watch.just_cleared |= fault_is_real_and_unhealthy(fault);
        step_close(step, fault, ENDING_CLEARED);
        trends_restart(step, &fault->key);
        if (state->repair.proof == PROOF_FAILED && fault_is_of(fault, RULE_HANDED_OVER))
            state->repair.proof = PROOF_NEEDED;
        struct gpu_state *gpu = fault_gpu(state, fault);
        if (gpu && !fault->key.drill)
            gpu->raised &= ~gpu->unread;
    }
}

static void judge_silence(const struct judge_step *step)
{
    const struct operator_command *command = &step->observation->command;
    struct watch *watch = &step->state->watch;
    struct silence silence = {.until_age_ms = watch->age_ms + command->for_ms};
    text_clean(silence.target, sizeof silence.target, span_of(command->target));
    watch_add_silence(watch, &silence);
    step_apply_silences(step);
}

static void judge_operator_command(const struct judge_step *step)
{
    const struct operator_command *command = &step->observation->command;
    struct watch *watch = &step->state->watch;
    switch (command->kind) {
    case OPERATOR_CLEAR:
        judge_clear(step);
        break;
    case OPERATOR_SILENCE:
        judge_silence(step);
        break;
    case OPERATOR_PAUSE:
        watch->paused_until_ms = watch->age_ms + command->for_ms;
        lifecycle_note_probe_stop(step);
        break;
    case OPERATOR_RESUME:
        watch->paused_until_ms = 0;
        break;
    case OPERATOR_ACCEPT:
        inventory_accept(step);
        break;
    }
}

static struct evidence describe_job(const struct observation *seen)
{
    const char *filesystem = seen->jobs.filesystem;
    return evidence_text("%s%sjob %s: %.*s", filesystem, *filesystem ? ": " : "", seen->jobs.job,
                         (int)span_len(seen->text), seen->text.at);
}

static void judge_jobs(const struct judge_step *step)
{
    const struct jobs_seen *jobs = &step->observation->jobs;
    struct evidence evidence = describe_job(step->observation);
    bool is_stalled = jobs->mount_hangs || jobs_are_most(jobs->stalled, jobs->known);
    message_set(step, RULE_FS_STALL, is_stalled ? evidence.text : NULL);
}

/* The rule's limit says how many of these make the node unhealthy. */
static void judge_starvation(const struct judge_step *step)
{
    message_report(step, RULE_STARVES_JOBS, describe_job(step->observation).text);
}

void judge_apply(struct node_state *state, const struct policy *policy,
                 const struct observation *observation, struct transitions *transitions)
{
    static void (*const judges[])(const struct judge_step *) = {
        [OBSERVED_TICK] = judge_tick,
        [OBSERVED_BOOT] = judge_boot,
        [OBSERVED_DRIVER_LOAD] = judge_driver_load,
        [OBSERVED_COVERAGE] = judge_coverage,
        [OBSERVED_GPU_UUID] = judge_gpu_uuid,
        [OBSERVED_GPU_ERROR] = judge_gpu_error,
        [OBSERVED_SWITCH_ERROR] = judge_switch_error,
        [OBSERVED_MESSAGE] = judge_message,
        [OBSERVED_GPU_SNAPSHOT] = judge_gpu_snapshot,
        [OBSERVED_WATCH] = judge_watch,
        [OBSERVED_COMMAND] = judge_operator_command,
        [OBSERVED_MARK] = judge_mark,
        [OBSERVED_APPROVAL] = judge_approval,
        [OBSERVED_DRIVER_WORK] = judge_driver_work,
        [OBSERVED_TELEMETRY] = judge_telemetry,
        [OBSERVED_HOST_ITEMS] = judge_host_items,
        [OBSERVED_REPAIR] = judge_repair,
        [OBSERVED_DRILL] = judge_drill,
        [OBSERVED_ALLOCATABLE] = judge_device_count,
        [OBSERVED_JOBS] = judge_jobs,
        [OBSERVED_STARVATION] = judge_starvation,
        [OBSERVED_REPAIR_RUNNER] = judge_repair_runner,
    };
    struct judge_step step = {state, policy, observation, transitions};

    lifecycle_advance(&step);
    judges[observation->kind](&step);
    if (observation->kind == OBSERVED_COVERAGE || observation_is_reading(observation))
        lifecycle_note_blindness(&step);
    if (observation_is_reading(observation))
        repair_plan_judge_hand_over(&step);
}
