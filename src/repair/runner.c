/* SPDX-License-Identifier: Apache-2.0 */
#include "repair/runner.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/program.h"
#include "base/random.h"
#include "base/task.h"
#include "judge/budget/budget.h"
#include "judge/repair_plan.h"
#include "repair/events.h"
#include "repair/step.h"

#define NOT_NEEDED "it is no longer needed"

enum {
    RETRY_MS = 250,
    PREPARE_TIMEOUT_MS =
        30000, /* for the phase to be recorded, and for the probe to close the driver */
};

struct repair_runner {
    struct actor_env env;
    bool (*sync_history)(void *context);
    struct repair_conditions conditions; /* at the last review */
    struct timer *settle_timer;

    struct task *task;
    struct repair_step run;
    struct repair_events events;
    struct claim claim; /* used only to compute the back-off */
    int64_t review_ms;
    bool stopped;
    bool step_pending; /* this process entered a step's phase, and has not run the step yet */
};

static const struct node_state *state_of(const struct repair_runner *runner)
{
    return monitor_state(runner->env.monitor);
}

static const struct policy *policy_of(const struct repair_runner *runner)
{
    return &monitor_config(runner->env.monitor)->policy;
}

static int64_t duration_ms(const struct repair_runner *runner, enum setting_id id)
{
    return settings_duration_ms(&monitor_config(runner->env.monitor)->settings, id);
}

static int64_t time_in_phase_ms(const struct repair_runner *runner)
{
    return state_of(runner)->watch.age_ms - state_of(runner)->repair.since_age_ms;
}

static void review_in(struct repair_runner *runner, int64_t wait_ms)
{
    runner->review_ms = loop_now_ms(runner->env.loop) + wait_ms;
    timer_set(runner->settle_timer, wait_ms);
}

static void record(struct repair_runner *runner, struct repair_seen seen, const struct fault *cause)
{
    bool was_resetting = state_of(runner)->repair.phase == PHASE_RESETTING;
    struct evidence why = repair_cause(cause);
    struct observation change = {OBSERVED_REPAIR, .source = SOURCE_AGENT, .text = span_of(why.text),
                                 .repair = seen};
    if (seen.phase != state_of(runner)->repair.phase && seen.phase != PHASE_WAITING)
        monitor_set_repair_wait(runner->env.monitor, (struct repair_wait){0});
    monitor_observe(runner->env.monitor, change);
    if (was_resetting != (seen.phase == PHASE_RESETTING))
        runner->env.ask_prober(runner->env.context, PROBER_RESTART);
    review_in(runner, 0);
}

static void enter(struct repair_runner *runner, enum repair_phase phase,
                  const struct repair_plan *plan)
{
    const struct repair *repair = &state_of(runner)->repair;
    bool needs_event =
        phase == PHASE_WAITING ? repair->phase == PHASE_NONE : phase >= PHASE_EVICTING;
    record(runner, (struct repair_seen){phase, .proof = repair->proof, .gpus = plan->gpus},
           plan->cause);
    runner->step_pending = phase_is_step(phase);
    if (needs_event)
        repair_announce_phase(&runner->events, phase, plan);
    if (phase != PHASE_WAITING && phase != PHASE_CLAIMING)
        runner->claim.refusals = 0;
    uint64_t interval_ms = (uint64_t)duration_ms(runner, SETTING_REPAIR_INTERVAL);
    if (needs_event && phase == PHASE_WAITING) /* nodes that fail together must not claim at once */
        review_in(runner, (int64_t)(random_number() % interval_ms));
}

static void end_step(struct repair_runner *runner, enum repair_result result, int exit_code,
                     const char *remark)
{
    const struct repair *repair = &state_of(runner)->repair;
    enum proof proof = repair->proof;
    if (repair->phase == PHASE_PROVING && proof && result != RESULT_NOT_TAKEN)
        proof = result == RESULT_DONE ? PROOF_PASSED : PROOF_FAILED;
    repair_announce_result(&runner->events, repair->phase, result, exit_code, remark);
    runner->step_pending = false;
    record(runner, (struct repair_seen){PHASE_NONE, result, proof}, NULL);
}

static void release_slot(struct repair_runner *runner, const struct repair_plan *plan)
{
    if (state_of(runner)->repair.phase != PHASE_WAITING)
        enter(runner, PHASE_WAITING, plan);
    claim_decide(&runner->claim, NULL, loop_now_ms(runner->env.loop), (uint32_t)random_number());
    review_in(runner, claim_due_ms(&runner->claim, 0) - loop_now_ms(runner->env.loop));
}

/* The node is waiting, claiming or evicting, and its work and mark have been checked. */
static void handle_check_result(struct repair_runner *runner, const struct repair_plan *plan)
{
    const struct repair_step *check = &runner->run;
    bool idle = !json_object_size(check->work);
    int64_t nodes =
        settings_number(&monitor_config(runner->env.monitor)->settings, SETTING_REPAIR_NODES);

    if (check->rc == -EAGAIN && time_in_phase_ms(runner) < PREPARE_TIMEOUT_MS) {
        review_in(runner, MAX(RETRY_MS, time_in_phase_ms(runner) / 2));
    } else if (check->rc < 0 || (!idle && (check->phase == PHASE_EVICTING || !check->is_overdue))) {
        repair_announce_wait(&runner->events, plan, check->rc < 0 ? check->err.text : NULL,
                             check->work);
        if (check->phase == PHASE_CLAIMING ||
            (check->phase == PHASE_EVICTING && check->rc == -EBUSY))
            enter(runner, PHASE_WAITING, plan);
        review_in(runner, duration_ms(runner, SETTING_REPAIR_INTERVAL));
    } else if ((int64_t)check->slots >= nodes) {
        repair_announce_wait(&runner->events, plan,
                             "as many nodes as repair.nodes allows are in repair", NULL);
        release_slot(runner, plan);
    } else if (check->phase == PHASE_WAITING && phase_is_attempt(plan->step)) {
        enter(runner, PHASE_CLAIMING, plan);
    } else {
        enter(runner, idle ? plan->step : PHASE_EVICTING, plan);
    }
}

static void handle_step_result(struct repair_runner *runner)
{
    const struct repair_step *step = &runner->run;
    if (step->rc < 0 && time_in_phase_ms(runner) < PREPARE_TIMEOUT_MS) {
        review_in(runner, MAX(RETRY_MS, time_in_phase_ms(runner) / 2));
    } else if (step->rc < 0 || step->result == RESULT_NOT_TAKEN) {
        end_step(runner, RESULT_NOT_TAKEN, 0,
                 step->rc < 0      ? step->err.text
                 : step->cancelled ? NOT_NEEDED
                                   : "the node is in use");
    } else if (step->phase != PHASE_REBOOTING) {
        end_step(runner, step->result, step->exit_code, step->err.text);
    } else {
        /* The shutdown may kill the command that began it. So only a new boot, or the deadline,
         * gives the result. */
        runner->step_pending = false;
        if (step->result == RESULT_FAILED)
            repair_announce_wait(&runner->events, &(struct repair_plan){PHASE_REBOOTING},
                                 step->err.text, NULL);
    }
}

/* A command starts a little after its phase, so it is also killed a little after our deadline. If
 * it exited and wrote no result, a service may be doing its work, so wait for the deadline. */
static void handle_exit_file(struct repair_runner *runner)
{
    struct exit_file exit_file = runner->run.exit_file;
    int64_t late_ms = time_in_phase_ms(runner) - duration_ms(runner, SETTING_REPAIR_TIMEOUT);
    if (exit_file.has_ended && !exit_file.exit_code)
        end_step(runner, RESULT_DONE, 0, "");
    else if (exit_file.has_ended)
        end_step(runner, RESULT_FAILED, exit_file.exit_code,
                 evidence_text("it exited with %d", exit_file.exit_code).text);
    else if (late_ms >= (exit_file.is_running ? 2 * PREPARE_TIMEOUT_MS : 0))
        end_step(runner, RESULT_FAILED, PROGRAM_LATE,
                 "the agent was restarted, and the command left no result in time");
    else
        review_in(runner, SECOND_MS);
}

static void on_task_done(void *context, bool ended UNUSED)
{
    struct repair_runner *runner = context;
    const struct node_state *state = state_of(runner);
    struct repair_plan plan = repair_plan_make(state, policy_of(runner));
    bool same_phase = runner->run.phase == state->repair.phase;

    if (same_phase && runner->run.inherited)
        handle_exit_file(runner);
    else if (same_phase && phase_is_step(state->repair.phase))
        handle_step_result(runner);
    else if (same_phase && plan.step == runner->run.step && plan.gpus == repair_gpus(state))
        handle_check_result(runner, &plan);
    repair_step_reset(&runner->run);
    runner->env.settle(runner->env.context);
}

/* If the disk has failed, the node's mark is enough of a record. */
static bool is_phase_recorded(const struct repair_runner *runner)
{
    return !monitor_needs_settling(runner->env.monitor) &&
           (runner->sync_history(runner->env.context) ||
            (runner->conditions.history_is_failing && policy_of(runner)->budgeted));
}

static void start_task(struct repair_runner *runner, enum repair_phase step)
{
    const struct monitor *monitor = runner->env.monitor;
    const struct node_state *state = state_of(runner);
    struct repair_step *run = &runner->run;
    int64_t waited_ms = state->watch.age_ms - state->repair.waiting_age_ms;

    repair_step_configure(run, monitor_config(monitor));
    run->phase = state->repair.phase;
    run->step = step;
    run->is_overdue = run_config_flag(monitor_config(monitor), SETTING_REPAIR_EVICT) &&
                      run->scheduler.exists && phase_is_attempt(step) &&
                      waited_ms >= duration_ms(runner, SETTING_REPAIR_EVICT_AFTER);
    run->may_evict = run->phase == PHASE_EVICTING && is_phase_recorded(runner);
    run->inherited = phase_is_step(run->phase) && !runner->step_pending;
    run->has_disk = !runner->conditions.history_is_failing;
    run->stamp = state->repair.since_age_ms;
    run->confined = repair_is_confined(state, policy_of(runner));
    run->gpus = repair_list_gpus(state, repair_gpus(state));
    run->pods = monitor_pods_on(monitor, repair_gpus(state));
    task_start(runner->task, repair_step_run, run);
}

static bool is_still_needed(const struct repair_runner *runner)
{
    const struct node_state *state = state_of(runner);
    const struct policy *policy = policy_of(runner);
    enum repair_phase phase = state->repair.phase;
    bool allowed = phase == PHASE_RESETTING ? policy->repair.resets : policy->repair.reboots;
    if (phase == PHASE_PROVING)
        return repair_plan_make(state, policy).step == phase && policy->repair.proves &&
               !policy->dry_run;
    return allowed && !policy->dry_run && repair_plan_is_wanted(state, policy);
}

static void review_step(struct repair_runner *runner)
{
    enum repair_phase phase = state_of(runner)->repair.phase;
    bool holds_driver = phase == PHASE_RESETTING && !runner->conditions.driver_is_closed;
    bool is_recorded = runner->step_pending && is_phase_recorded(runner);
    bool is_late = time_in_phase_ms(runner) >= PREPARE_TIMEOUT_MS;

    if (!runner->step_pending && phase == PHASE_REBOOTING) {
        if (time_in_phase_ms(runner) >= duration_ms(runner, SETTING_REPAIR_TIMEOUT))
            end_step(runner, RESULT_FAILED, PROGRAM_LATE, "the node is still up");
    } else if (!runner->step_pending) {
        if (loop_now_ms(runner->env.loop) >= runner->review_ms)
            start_task(runner, phase);
    } else if (!is_still_needed(runner)) {
        end_step(runner, RESULT_NOT_TAKEN, 0, NOT_NEEDED);
    } else if (holds_driver && is_late) {
        end_step(runner, RESULT_FAILED, PROGRAM_LATE, "our probe is stuck in the driver");
    } else if (!is_recorded && is_late) {
        end_step(runner, RESULT_NOT_TAKEN, 0, "it could not be recorded");
    } else if (holds_driver || !is_recorded) {
        review_in(runner, RETRY_MS);
    } else if (loop_now_ms(runner->env.loop) >= runner->review_ms) {
        start_task(runner, phase);
    }
}

static void review_wait(struct repair_runner *runner, const struct repair_plan *plan)
{
    const struct node_state *state = state_of(runner);
    enum repair_phase phase = state->repair.phase;
    /* If the finding is unconfirmed for a moment, the node keeps its waiting time. */
    bool pauses = phase && !plan->step && !plan->hand_over.text[0] &&
                  repair_plan_is_wanted(state, policy_of(runner));
    if (pauses) /* the node is not checked meanwhile, so the reason could be out of date */
        monitor_set_repair_wait(runner->env.monitor, (struct repair_wait){0});

    if (policy_of(runner)->dry_run || !(plan->step || pauses)) {
        repair_announce_dry_run(&runner->events, plan);
        if (phase)
            enter(runner, PHASE_NONE, &(struct repair_plan){PHASE_NONE});
    } else if (!phase || (phase != PHASE_WAITING && pauses) ||
               (plan->step && plan->gpus != repair_gpus(state))) {
        enter(runner, PHASE_WAITING, plan);
    } else if (phase == PHASE_EVICTING &&
               (!run_config_flag(monitor_config(runner->env.monitor), SETTING_REPAIR_EVICT) ||
                time_in_phase_ms(runner) >= duration_ms(runner, SETTING_REPAIR_TIMEOUT))) {
        repair_announce_wait(&runner->events, plan,
                             "its work was not evicted, so it releases its repair slot", NULL);
        record(runner,
               (struct repair_seen){PHASE_WAITING, RESULT_FAILED, state->repair.proof, plan->gpus},
               NULL);
        release_slot(runner, plan);
    } else if (plan->step && loop_now_ms(runner->env.loop) >= runner->review_ms) {
        start_task(runner, plan->step);
    }
}

void repair_runner_review(struct repair_runner *runner, struct repair_conditions conditions)
{
    runner->conditions = conditions;
    struct monitor *monitor = runner->env.monitor;
    const struct node_state *state = state_of(runner);
    const struct repair *repair = &state->repair;
    enum proof proof = repair_plan_proof(state, policy_of(runner));
    struct repair_seen seen = {repair->phase, .proof = proof, .gpus = repair_gpus(state)};
    if (proof != repair->proof)
        record(runner, seen, NULL);

    const struct repair_policy *allowed = &policy_of(runner)->repair;
    bool uses_repair = allowed->resets || allowed->reboots || allowed->proves ||
                       node_state_find_active(state, RULE_HANDED_OVER);
    if (uses_repair && !repair->has_runner) {
        monitor_observe(monitor, (struct observation){
                                     OBSERVED_REPAIR_RUNNER, .source = SOURCE_AGENT,
                                     .history_outlasts_boot = conditions.history_outlasts_boot});
        if (monitor_needs_settling(monitor))
            timer_set(runner->settle_timer, 0);
    }

    if (runner->stopped)
        return;
    if (phase_is_step(repair->phase)) {
        if (!task_is_busy(runner->task))
            review_step(runner);
        else if (!is_still_needed(runner))
            runner->run.cancelled = true;
        return;
    }
    struct repair_plan plan = repair_plan_make(state, policy_of(runner));
    if (!task_is_busy(runner->task))
        review_wait(runner, &plan);
}

struct repair_runner *repair_runner_new(struct actor_env env, bool (*sync_history)(void *context))
{
    struct repair_runner *runner = xcalloc(1, sizeof *runner);
    *runner = (struct repair_runner){
        env,
        sync_history,
        .settle_timer = timer_new(env.loop, env.settle, env.context),
        .task = task_new(env.loop->base, on_task_done, runner),
        .events = {env.monitor},
    };
    return runner;
}

void repair_runner_stop(struct repair_runner *runner)
{
    runner->run.cancelled = runner->stopped = true;
    if (runner->step_pending && !task_is_busy(runner->task))
        end_step(runner, RESULT_NOT_TAKEN, 0, "the agent is stopping");
}

void repair_runner_free(struct repair_runner *runner)
{
    task_free(runner->task);
    repair_step_reset(&runner->run);
    repair_step_close(&runner->run);
    timer_free(runner->settle_timer);
    free(runner);
}
