/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/repair_record.h"

#include <sys/param.h>

#include "base/text.h"
#include "judge/gpu/backend.h"
#include "judge/lifecycle.h"

#define EVENT_FRESH_MS DAY_MS
#define BREAK_MAX_MS MINUTE_MS /* between a postponed step and the next try */

static bool is_recent(const struct node_state *state, const struct attempt *attempt)
{
    return attempt->step && state->watch.age_ms < attempt->expires_age_ms;
}

uint32_t repair_count_attempts(const struct node_state *state)
{
    uint32_t count = 0;
    for (size_t i = 0; i < ATTEMPTS_MAX; i++)
        count += is_recent(state, &state->repair.attempts[i]);
    return count;
}

gpu_set repair_gpus(const struct node_state *state)
{
    gpu_set gpus = 0;
    for (size_t i = 0; i < state->gpu_count; i++)
        gpus |= state->gpus[i].to_reset ? gpu_set_of(state, &state->gpus[i]) : 0;
    return gpus;
}

static bool asks_for_any_reset(const struct fault *fault)
{
    return fault->state == FINDING_ACTIVE && fault->verdict.remedy == REMEDY_RESET_GPU &&
           fault_is_real_and_unhealthy(fault) && !fault_key_gpu(&fault->key);
}

bool repair_is_confined(const struct node_state *state, const struct policy *policy)
{
    for (size_t i = 0; i < state->fault_count; i++)
        if (asks_for_any_reset(state->faults[i]))
            return false;
    return policy->repair.confined && repair_gpus(state);
}

bool repair_event_is_stale(const struct node_state *state, const struct fault *fault)
{
    bool is_old = fault->last_ms == TIME_UNKNOWN ||
                  state->watch.tick_wall_ms - fault->last_ms > EVENT_FRESH_MS;
    return fault->from_event && (fault->only_from_mark || (is_old && !fault->in_repair));
}

void repair_note_findings(struct node_state *state)
{
    const struct repair *repair = &state->repair;
    bool is_over =
        !repair->phase && !repair->tried &&
        (lifecycle_is_paused(state) || state->watch.age_ms - repair->since_age_ms > BREAK_MAX_MS);
    for (size_t i = 0; (repair->phase || is_over) && i < state->fault_count; i++)
        state->faults[i]->in_repair = !is_over && !repair_event_is_stale(state, state->faults[i]);
}

static void set_gpus(struct node_state *state, gpu_set gpus)
{
    for (size_t i = 0; i < state->gpu_count; i++)
        state->gpus[i].to_reset = (gpus & gpu_set_of(state, &state->gpus[i])) != 0;
}

static struct attempt *add_attempt(struct repair *repair, struct attempt attempt)
{
    memmove(repair->attempts + 1, repair->attempts, sizeof attempt * (ATTEMPTS_MAX - 1));
    repair->attempts[0] = attempt;
    return repair->attempts;
}

static void remove_last_attempt(struct repair *repair)
{
    memmove(repair->attempts, repair->attempts + 1, sizeof(struct attempt) * (ATTEMPTS_MAX - 1));
    repair->attempts[ATTEMPTS_MAX - 1] = (struct attempt){0};
}

/* A finding that names no GPU ends only if all GPUs were reset. */
static void end_reset_faults(const struct judge_step *step)
{
    const struct node_state *state = step->state;
    bool all = true;
    for (size_t i = 0; i < state->gpu_count; i++)
        all &= state->gpus[i].to_reset || !state->gpus[i].in_inventory;

    for (size_t i = 0; i < state->fault_count; i++) {
        struct fault *fault = state->faults[i];
        const struct gpu_state *gpu = fault_gpu(state, fault);
        if (!(gpu ? gpu->to_reset : all) || !fault->from_event || fault->key.drill ||
            fault->seen_age_ms > state->repair.since_age_ms)
            continue;
        fault_note_reset(step, fault, ENDING_GPU_RESET);
    }
}

static void end_attempt(const struct judge_step *step, enum repair_result result)
{
    struct repair *repair = &step->state->repair;
    if (result == RESULT_NOT_TAKEN) {
        remove_last_attempt(repair);
        return;
    }
    repair->tried = repair->phase;
    repair->tried_age_ms = step->state->watch.age_ms;
    for (size_t i = 0; i < step->state->gpu_count; i++)
        step->state->gpus[i].was_reset |= step->state->gpus[i].to_reset;
    repair->attempts[0].failed = result != RESULT_DONE;
    if (repair->phase == PHASE_RESETTING && result == RESULT_DONE) {
        end_reset_faults(step);
        lifecycle_start_grace(step, 0);
    }
}

static void begin(const struct judge_step *step, enum repair_phase phase)
{
    struct repair *repair = &step->state->repair;
    int64_t age_ms = step->state->watch.age_ms;
    if (!repair->phase || step->observation->repair.result == RESULT_FAILED)
        repair->waiting_age_ms = age_ms;
    repair->phase = phase;
    repair->since_age_ms = age_ms;

    if (phase == PHASE_RESETTING)
        lifecycle_note_probe_stop(step);
    if (phase_is_attempt(phase)) {
        struct attempt *attempt =
            add_attempt(repair, (struct attempt){phase, step->observation->time_ms / SECOND_MS,
                                                 age_ms + ATTEMPT_WINDOW_MS});
        text_clean(attempt->cause, sizeof attempt->cause, step->observation->text);
    }
}

void judge_repair(const struct judge_step *step)
{
    const struct repair_seen *seen = &step->observation->repair;
    struct repair *repair = &step->state->repair;
    if (seen->phase != repair->phase) {
        if (phase_is_attempt(repair->phase))
            end_attempt(step, seen->result);
        begin(step, seen->phase);
    }
    repair->proof = seen->proof;
    set_gpus(step->state, seen->gpus);
}

void repair_note_boot(struct node_state *state)
{
    struct repair *repair = &state->repair;
    if (phase_is_attempt(repair->phase))
        repair->tried = repair->phase;
    if (repair->proof)
        repair->proof = PROOF_NEEDED;
    repair->phase = PHASE_NONE;
    repair->tried_age_ms = state->watch.age_ms;
    set_gpus(state, 0);
}

void repair_note_return(struct node_state *state, bool just_cleared)
{
    state->repair.tried = PHASE_NONE;
    state->repair.proof = PROOF_NONE;
    for (size_t i = 0; i < state->gpu_count; i++)
        state->gpus[i].was_reset = false;
    if (just_cleared)
        memset(state->repair.attempts, 0, sizeof state->repair.attempts);
}

void repair_write_mark(const struct node_state *state, struct mark *mark)
{
    const struct repair *repair = &state->repair;
    mark->phase = repair->phase;
    mark->tried = repair->tried;
    mark->attempts = repair_count_attempts(state);
    for (size_t i = 0; i < mark->attempts; i++)
        mark->attempted[i] =
            (struct marked_attempt){repair->attempts[i].step, repair->attempts[i].time_s};
}

static bool is_known(const struct repair *repair, struct marked_attempt marked)
{
    for (size_t i = 0; i < ATTEMPTS_MAX; i++)
        if (repair->attempts[i].step && repair->attempts[i].time_s == marked.time_s)
            return true;
    return false;
}

void repair_read_mark(const struct judge_step *step, const struct mark *mark)
{
    struct node_state *state = step->state;
    struct repair *repair = &state->repair;
    struct fault_key cause = fault_key_make(mark->rule, mark->subject, mark->code);
    if (mark->attempts <= repair_count_attempts(state))
        return;

    /* An attempt with no time, or one in the future, counts from now. */
    for (size_t i = MIN(mark->attempts, ATTEMPTS_MAX); i-- > 0;) {
        struct marked_attempt marked = mark->attempted[i];
        if (marked.time_s && is_known(repair, marked))
            continue;
        int64_t ago_ms = marked.time_s ? step->observation->time_ms - marked.time_s * SECOND_MS : 0;
        int64_t left_ms = MAX(ATTEMPT_WINDOW_MS - MAX(ago_ms, 0), 0);
        struct attempt *attempt =
            add_attempt(repair, (struct attempt){marked.step ? marked.step : PHASE_REBOOTING,
                                                 marked.time_s, state->watch.age_ms + left_ms});
        text_format(attempt->cause, sizeof attempt->cause, "%s, says the node's mark",
                    fault_key_id(&cause).text);
    }

    repair->tried = MAX(repair->tried, mark->tried);
    repair->tried_age_ms = state->watch.age_ms;
    if (phase_is_attempt(mark->phase)) {
        repair->phase = mark->phase;
        repair->since_age_ms = state->watch.age_ms;
        if (step->observation->mark.of_earlier_boot)
            repair_note_boot(state);
    }
}
