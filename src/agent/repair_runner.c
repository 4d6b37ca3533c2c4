/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/repair_runner.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/program.h"
#include "base/random.h"
#include "base/task.h"
#include "base/timer.h"
#include "config/tuning.h"
#include "judge/budget/budget.h"
#include "repair/events.h"
#include "repair/plan.h"
#include "repair/step.h"

#define UNWANTED "it is no longer called for"

enum {
    SOON_MS = 250,
    PATIENCE_MS = 30000, /* for our own record to be made, and for the probe to let go */
};

struct mender {
    struct keeper *keeper;
    struct prober *prober;
    struct saver *saver;
    void (*changed)(void *context);
    void *context;
    struct event *nudge;

    struct task *task;
    struct operation operation;
    struct repair_news news;
    struct claim claim; /* only for its back-off */
    int64_t look_ms;
    bool stopped;
    bool owes_step; /* this process has entered the phase of a step, and has not yet taken it */
};

/* With no mark and no history, nothing would count the reboots. */
static struct treatment plan_of(const struct mender *mender)
{
    const struct policy *policy = &mender->keeper->site->policy;
    struct treatment plan = treatment_plan(mender->keeper->state, policy);
    if (plan.step == PHASE_REBOOTING && !policy->budgeted && !mender->saver->outlasts_boot)
        return treatment_hand_over(
            plan.cause, "needs a reboot, and neither state_dir nor a scheduler would remember it");
    return plan;
}

static int64_t duration_ms(const struct mender *mender, enum setting_id id)
{
    return settings_duration_ms(&mender->keeper->site->settings, id);
}

static int64_t time_in_phase_ms(const struct mender *mender)
{
    const struct node_state *state = mender->keeper->state;
    return state->watch.age_ms - state->repair.since_age_ms;
}

static void look_in(struct mender *mender, int64_t wait_ms)
{
    mender->look_ms = clock_uptime_ms() + wait_ms;
    timer_set(mender->nudge, wait_ms);
}

static void record(struct mender *mender, struct repair_seen seen, const struct fault *cause)
{
    struct keeper *keeper = mender->keeper;
    bool was_resetting = keeper->state->repair.phase == PHASE_RESETTING;
    struct sentence why = repair_cause(cause);
    keeper_observe(keeper, (struct observation){OBSERVED_REPAIR, .source = SOURCE_AGENT,
                                                .text = span_of(why.text), .repair = seen});
    if (was_resetting != (seen.phase == PHASE_RESETTING))
        prober_restart(mender->prober);
    look_in(mender, 0);
}

static void enter(struct mender *mender, enum repair_phase phase, const struct treatment *plan)
{
    const struct repair *repair = &mender->keeper->state->repair;
    bool is_news = phase == PHASE_WAITING ? repair->phase == PHASE_NONE : phase >= PHASE_EVICTING;
    record(mender, (struct repair_seen){phase, .proof = repair->proof, .gpus = plan->gpus},
           plan->cause);
    mender->owes_step = phase_is_step(phase);
    if (is_news)
        repair_tell_phase(&mender->news, phase, plan);
    if (phase != PHASE_WAITING && phase != PHASE_CLAIMING)
        mender->claim.refusals = 0;
    if (is_news && phase == PHASE_WAITING) /* nodes that fail together must not claim together */
        look_in(mender, (int64_t)(random_number() %
                                  (uint64_t)duration_ms(mender, SETTING_REPAIR_INTERVAL)));
}

static void end_step(struct mender *mender, enum repair_result result, int exit_code,
                     const char *remark)
{
    const struct repair *repair = &mender->keeper->state->repair;
    enum proof proof = repair->proof;
    if (repair->phase == PHASE_PROVING && proof && result != RESULT_NOT_TAKEN)
        proof = result == RESULT_DONE ? PROOF_PASSED : PROOF_FAILED;
    repair_tell_result(&mender->news, repair->phase, result, exit_code, remark);
    mender->owes_step = false;
    record(mender, (struct repair_seen){PHASE_NONE, result, proof}, NULL);
}

static void step_back(struct mender *mender, const struct treatment *plan)
{
    if (mender->keeper->state->repair.phase != PHASE_WAITING)
        enter(mender, PHASE_WAITING, plan);
    claim_decide(&mender->claim, NULL, clock_uptime_ms(), (uint32_t)random_number());
    look_in(mender, claim_due_ms(&mender->claim, 0) - clock_uptime_ms());
}

/* The node is waiting, claiming or evicting, and has been looked at. */
static void take_look(struct mender *mender, const struct treatment *plan)
{
    const struct operation *look = &mender->operation;
    bool idle = !json_object_size(look->work);
    int64_t nodes = settings_number(&mender->keeper->site->settings, SETTING_REPAIR_NODES);

    if (look->rc == -EAGAIN && time_in_phase_ms(mender) < PATIENCE_MS) {
        look_in(mender, MAX(SOON_MS, time_in_phase_ms(mender) / 2));
    } else if (look->rc < 0 || (!idle && (look->phase == PHASE_EVICTING || !look->is_overdue))) {
        repair_tell_wait(&mender->news, plan, look->rc < 0 ? look->err.text : NULL, look->work);
        if (look->phase == PHASE_CLAIMING || (look->phase == PHASE_EVICTING && look->rc == -EBUSY))
            enter(mender, PHASE_WAITING, plan);
        look_in(mender, duration_ms(mender, SETTING_REPAIR_INTERVAL));
    } else if ((int64_t)look->turns >= nodes) {
        repair_tell_wait(&mender->news, plan, "as many nodes as repair.nodes allows are in repair",
                         NULL);
        step_back(mender, plan);
    } else if (look->phase == PHASE_WAITING && phase_is_attempt(plan->step)) {
        enter(mender, PHASE_CLAIMING, plan);
    } else {
        enter(mender, idle ? plan->step : PHASE_EVICTING, plan);
    }
}

static void take_result(struct mender *mender)
{
    const struct operation *step = &mender->operation;
    if (step->rc < 0 && time_in_phase_ms(mender) < PATIENCE_MS) {
        look_in(mender, MAX(SOON_MS, time_in_phase_ms(mender) / 2));
    } else if (step->rc < 0 || step->result == RESULT_NOT_TAKEN) {
        end_step(mender, RESULT_NOT_TAKEN, 0,
                 step->rc < 0      ? step->err.text
                 : step->withdrawn ? UNWANTED
                                   : "the node is in use");
    } else if (step->phase != PHASE_REBOOTING) {
        end_step(mender, step->result, step->exit_code, step->err.text);
    } else {
        /* The shutdown that a command has begun may well kill it, so only a boot or the deadline
         * says how it went. */
        mender->owes_step = false;
        if (step->result == RESULT_FAILED)
            repair_tell_wait(&mender->news, &(struct treatment){PHASE_REBOOTING}, step->err.text,
                             NULL);
    }
}

/* A command begins some time after its phase, and so is killed that much after our own deadline.
 * One that has gone with no word may have left its work to a service, so it has its full time. */
static void take_receipt(struct mender *mender)
{
    struct receipt receipt = mender->operation.receipt;
    int64_t late_ms = time_in_phase_ms(mender) - duration_ms(mender, SETTING_REPAIR_TIMEOUT);
    if (receipt.has_ended && !receipt.exit_code)
        end_step(mender, RESULT_DONE, 0, "");
    else if (receipt.has_ended)
        end_step(mender, RESULT_FAILED, receipt.exit_code,
                 say("it exited with %d", receipt.exit_code).text);
    else if (late_ms >= (receipt.is_running ? 2 * PATIENCE_MS : 0))
        end_step(mender, RESULT_FAILED, PROGRAM_LATE,
                 "the agent was restarted, and the command left no result in time");
    else
        look_in(mender, SECOND_MS);
}

static void on_operation_done(void *context, bool ended UNUSED)
{
    struct mender *mender = context;
    const struct node_state *state = mender->keeper->state;
    struct treatment plan = plan_of(mender);
    bool still_holds = mender->operation.phase == state->repair.phase;

    if (still_holds && mender->operation.inherited)
        take_receipt(mender);
    else if (still_holds && phase_is_step(state->repair.phase))
        take_result(mender);
    else if (still_holds && plan.step == mender->operation.step && plan.gpus == repair_gpus(state))
        take_look(mender, &plan);
    operation_reset(&mender->operation);
    mender->changed(mender->context);
}

/* Where the disk has failed, the node's mark is record enough. */
static bool is_on_record(const struct mender *mender)
{
    return !json_array_size(mender->keeper->news) &&
           (saver_sync(mender->saver) ||
            (mender->saver->failing && mender->keeper->site->policy.budgeted));
}

static void start_operation(struct mender *mender, enum repair_phase step)
{
    const struct keeper *keeper = mender->keeper;
    const struct node_state *state = keeper->state;
    struct operation *operation = &mender->operation;
    int64_t waited_ms = state->watch.age_ms - state->repair.waiting_age_ms;

    bay_clear(&operation->bay);
    operation->bay = bay_make(keeper->site);
    operation->phase = state->repair.phase;
    operation->step = step;
    operation->is_overdue = site_flag(keeper->site, SETTING_REPAIR_EVICT) &&
                            bay_has_scheduler(&operation->bay) && phase_is_attempt(step) &&
                            waited_ms >= duration_ms(mender, SETTING_REPAIR_EVICT_AFTER);
    operation->may_evict = operation->phase == PHASE_EVICTING && is_on_record(mender);
    operation->inherited = phase_is_step(operation->phase) && !mender->owes_step;
    operation->has_disk = !mender->saver->failing;
    operation->stamp = state->repair.since_age_ms;
    operation->confined = repair_is_confined(state, &keeper->site->policy);
    operation->gpus = repair_list_gpus(state, repair_gpus(state));
    operation->pods = keeper_pods_on(keeper, repair_gpus(state));
    settings_copy(&operation->settings, &keeper->site->settings);
    task_start(mender->task, operation_run, operation);
}

static bool is_still_wanted(const struct mender *mender)
{
    const struct node_state *state = mender->keeper->state;
    const struct policy *policy = &mender->keeper->site->policy;
    if (state->repair.phase == PHASE_PROVING)
        return plan_of(mender).step == PHASE_PROVING && policy->repair.proves && !policy->dry_run;
    return treatment_is_wanted(state, policy) && !policy->dry_run &&
           (state->repair.phase == PHASE_RESETTING ? policy->repair.resets
                                                   : policy->repair.reboots);
}

static void review_step(struct mender *mender)
{
    enum repair_phase phase = mender->keeper->state->repair.phase;
    bool holds_driver = phase == PHASE_RESETTING && !prober_has_let_go(mender->prober);
    bool is_recorded = mender->owes_step && is_on_record(mender);
    bool is_late = time_in_phase_ms(mender) >= PATIENCE_MS;

    if (!mender->owes_step && phase == PHASE_REBOOTING) {
        if (time_in_phase_ms(mender) >= duration_ms(mender, SETTING_REPAIR_TIMEOUT))
            end_step(mender, RESULT_FAILED, PROGRAM_LATE, "the node is still up");
    } else if (!mender->owes_step) {
        if (clock_uptime_ms() >= mender->look_ms)
            start_operation(mender, phase);
    } else if (!is_still_wanted(mender)) {
        end_step(mender, RESULT_NOT_TAKEN, 0, UNWANTED);
    } else if (holds_driver && is_late) {
        end_step(mender, RESULT_FAILED, PROGRAM_LATE, "our probe is stuck in the driver");
    } else if (!is_recorded && is_late) {
        end_step(mender, RESULT_NOT_TAKEN, 0, "it could not be recorded");
    } else if (holds_driver || !is_recorded) {
        look_in(mender, SOON_MS);
    } else if (clock_uptime_ms() >= mender->look_ms) {
        start_operation(mender, phase);
    }
}

static void review_wait(struct mender *mender, const struct treatment *plan)
{
    const struct keeper *keeper = mender->keeper;
    const struct node_state *state = keeper->state;
    enum repair_phase phase = state->repair.phase;
    /* A finding that is in doubt for a moment keeps its place in the queue. */
    bool pauses = phase && !plan->step && !plan->hand_over.text[0] &&
                  treatment_is_wanted(state, &keeper->site->policy);

    if (keeper->site->policy.dry_run || !(plan->step || pauses)) {
        repair_tell_rehearsal(&mender->news, plan);
        if (phase)
            enter(mender, PHASE_NONE, &(struct treatment){PHASE_NONE});
    } else if (!phase || (phase != PHASE_WAITING && pauses) ||
               (plan->step && plan->gpus != repair_gpus(state))) {
        enter(mender, PHASE_WAITING, plan);
    } else if (phase == PHASE_EVICTING &&
               (!site_flag(keeper->site, SETTING_REPAIR_EVICT) ||
                time_in_phase_ms(mender) >= duration_ms(mender, SETTING_REPAIR_TIMEOUT))) {
        repair_tell_wait(&mender->news, plan, "its work was not evicted, so it gives up its turn",
                         NULL);
        record(mender,
               (struct repair_seen){PHASE_WAITING, RESULT_FAILED, state->repair.proof, plan->gpus},
               NULL);
        step_back(mender, plan);
    } else if (plan->step && clock_uptime_ms() >= mender->look_ms) {
        start_operation(mender, plan->step);
    }
}

void mender_review(struct mender *mender)
{
    struct keeper *keeper = mender->keeper;
    const struct repair *repair = &keeper->state->repair;
    enum proof proof = treatment_proof(keeper->state, &keeper->site->policy);
    if (proof != repair->proof)
        record(
            mender,
            (struct repair_seen){repair->phase, .proof = proof, .gpus = repair_gpus(keeper->state)},
            NULL);

    if (mender->stopped)
        return;
    if (phase_is_step(repair->phase)) {
        if (!task_is_busy(mender->task))
            review_step(mender);
        else if (!is_still_wanted(mender))
            mender->operation.withdrawn = true;
        return;
    }
    struct treatment plan = plan_of(mender);
    const char *why = plan.hand_over.text[0] ? plan.hand_over.text : NULL;
    if (policy_mode(&keeper->site->policy, rules[RULE_HANDED_OVER].name) != MODE_OFF &&
        keeper_set_rule(keeper, &rules[RULE_HANDED_OVER], why) && keeper->changes.count)
        timer_set(mender->nudge, 0);
    plan = plan_of(mender); /* its cause may have moved */
    if (!task_is_busy(mender->task))
        review_wait(mender, &plan);
}

static void on_nudge(int fd UNUSED, short what UNUSED, void *argument)
{
    const struct mender *mender = argument;
    mender->changed(mender->context);
}

struct mender *mender_new(struct prober *prober, struct saver *saver,
                          void (*changed)(void *context), void *context)
{
    struct mender *mender = xcalloc(1, sizeof *mender);
    *mender = (struct mender){
        prober->keeper,
        prober,
        saver,
        changed,
        context,
        xcheck(evtimer_new(prober->base, on_nudge, mender)),
        task_new(prober->base, on_operation_done, mender),
        .news = {prober->keeper},
    };
    return mender;
}

void mender_stop(struct mender *mender)
{
    mender->operation.withdrawn = mender->stopped = true;
    if (mender->owes_step && !task_is_busy(mender->task))
        end_step(mender, RESULT_NOT_TAKEN, 0, "the agent is stopping");
}

void mender_free(struct mender *mender)
{
    task_free(mender->task);
    operation_reset(&mender->operation);
    bay_clear(&mender->operation.bay);
    event_free(mender->nudge);
    free(mender);
}
