/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/lifecycle.h"

#include <sys/param.h>

#include "judge/gpu/backend.h"
#include "judge/host/host_items.h"
#include "judge/repair_record.h"

/* Ended findings stay in the report for this long. The history keeps them for longer. */
#define HISTORY_SHOWN_MS (7 * DAY_MS)
#define HISTORY_SHOWN_MAX 64

void lifecycle_advance(const struct judge_step *step)
{
    const struct observation *seen = step->observation;
    struct watch *watch = &step->state->watch;

    /* The boot clock restarts at a reboot, so the wall clock measures that interval. */
    if (seen->kind == OBSERVED_WATCH && seen->watch.rebooted)
        watch->age_ms += watch->on ? MAX(seen->time_ms - watch->tick_wall_ms, 0) : 0;
    else if (watch->on)
        watch->age_ms += MAX(seen->uptime_ms - watch->uptime_ms, 0);
    if (seen->uptime_ms)
        watch->uptime_ms = seen->uptime_ms;
}

void lifecycle_start_grace(const struct judge_step *step, int64_t ago_ms)
{
    struct watch *watch = &step->state->watch;
    if (watch->on && ago_ms < step->policy->grace_ms)
        watch->grace_until_ms = watch->age_ms + step->policy->grace_ms - MAX(ago_ms, 0);
}

void lifecycle_note_boot(const struct judge_step *step, struct reading since_boot_ms)
{
    struct watch *watch = &step->state->watch;
    int64_t left_ms = step->policy->grace_ms - (int64_t)since_boot_ms.value;
    watch->booting_until_ms = since_boot_ms.known && left_ms > 0 ? watch->age_ms + left_ms : 0;
}

void lifecycle_note_probe_stop(const struct judge_step *step)
{
    const struct node_state *state = step->state;
    for (size_t i = 0; i < state->fault_count; i++)
        if (state->faults[i]->from_probe && state->faults[i]->verdict.status == STATUS_UNKNOWN)
            step_end(step, state->faults[i], ENDING_QUIET);
}

int64_t lifecycle_probation_ms(const struct node_state *state, const struct policy *policy)
{
    return policy->probation_ms << MIN(state->watch.relapses, RELAPSES_MAX);
}

static bool is_blind(const struct node_state *state, enum source source)
{
    return state->sources[source].state == COVERAGE_BLIND;
}

static bool all_sources_work(const struct node_state *state)
{
    for (enum source source = 0; source_sets_status(source); source++)
        if (is_blind(state, source))
            return false;
    for (size_t i = 0; i < state->fault_count; i++)
        if (fault_status(state->faults[i]) == STATUS_UNKNOWN)
            return false;
    return true;
}

bool lifecycle_can_detect(const struct node_state *state, const struct fault *fault)
{
    if ((fault->from_log && is_blind(state, SOURCE_KERNEL_LOG)) ||
        (fault->from_probe && is_blind(state, SOURCE_PCI)))
        return false;
    if (fault->read_by && fault->last_result == LAST_UNREAD)
        return false;
    if (fault_is_of(fault, RULE_NHC_DRAIN)) /* any check may have failed */
        return all_sources_work(state);

    /* Whichever source reported the fault, a GPU must answer before it returns to service. */
    const struct gpu_state *gpu = fault_gpu(state, fault);
    if (gpu && gpu->presence != GPU_LOGGED)
        return gpu->presence == GPU_ANSWERED;
    return !fault_is_about_gpus(&fault->key) || !is_blind(state, SOURCE_GPU_DRIVER);
}

void lifecycle_note_blindness(const struct judge_step *step)
{
    for (size_t i = 0; i < step->state->fault_count; i++) {
        struct fault *fault = step->state->faults[i];
        fault->counting = fault->counting && lifecycle_can_detect(step->state, fault);
    }
}

bool lifecycle_has_unhealthy(const struct node_state *state)
{
    for (size_t i = 0; i < state->fault_count; i++)
        if (fault_is_real_and_unhealthy(state->faults[i]))
            return true;
    return false;
}

bool lifecycle_is_out(const struct node_state *state, const struct policy *policy)
{
    for (size_t i = 0; i < state->fault_count; i++)
        if (lifecycle_takes_out(policy, state->faults[i]))
            return true;
    return false;
}

bool lifecycle_expires(const struct policy *policy, const struct fault *fault)
{
    const struct rule *rule = policy_rule(policy, fault->key.rule);
    return fault->from_event && !fault->verdict.certain && !fault->cause_remains &&
           !rule->latched && !rule->never_expires && !fault_awaits_new_part(fault);
}

/* Returns the clean time needed to close the fault; or INT64_MAX if time does not close it. */
static int64_t clean_needed_ms(const struct node_state *state, const struct policy *policy,
                               const struct fault *fault)
{
    if (fault->state == FINDING_PROBATION)
        return lifecycle_probation_ms(state, policy);
    return lifecycle_expires(policy, fault) ? INFERRED_EXPIRY_MS : INT64_MAX;
}

bool lifecycle_is_clean(const struct node_state *state, const struct policy *policy,
                        const struct fault *fault)
{
    return fault->clean_ms >= clean_needed_ms(state, policy, fault) &&
           lifecycle_can_detect(state, fault);
}

bool lifecycle_awaits_repair(const struct node_state *state, const struct policy *policy,
                             const struct fault *fault)
{
    const struct repair *repair = &state->repair;
    bool needs_proof =
        policy->repair.proves && (repair->proof == PROOF_NEEDED || repair->proof == PROOF_FAILED);
    bool only_silenced = fault->silenced && fault_is_real_and_unhealthy(fault);
    return (lifecycle_takes_out(policy, fault) || only_silenced) &&
           (needs_proof || phase_is_step(repair->phase));
}

/* The time between two ticks is clean if the fault's sources worked and did not report it. */
static void age_fault(const struct judge_step *step, struct fault *fault, int64_t elapsed_ms)
{
    bool can_detect = lifecycle_can_detect(step->state, fault);
    if (fault->counting && can_detect)
        fault->clean_ms += elapsed_ms;
    fault->counting = can_detect;

    if (fault->clean_ms < clean_needed_ms(step->state, step->policy, fault) ||
        lifecycle_awaits_repair(step->state, step->policy, fault))
        return;
    if (fault->state != FINDING_PROBATION)
        step_close(step, fault, ENDING_QUIET);
    else if (can_detect)
        step_close(step, fault, fault->ending);
}

static void count_relapses(const struct judge_step *step)
{
    struct watch *watch = &step->state->watch;
    bool just_cleared = watch->just_cleared;
    watch->just_cleared = false;

    /* A silence neither takes a node out nor returns it. */
    if (!lifecycle_has_unhealthy(step->state)) {
        if (watch->removed)
            watch->relapse_until_ms = watch->age_ms + RELAPSE_WINDOW_MS;
        if (just_cleared)
            watch->relapse_until_ms = watch->relapses = 0;
        watch->removed = false;
        repair_note_return(step->state, just_cleared);
        return;
    }
    if (watch->removed || !lifecycle_is_out(step->state, step->policy))
        return;

    watch->removed = true;
    watch->relapses = watch->age_ms < watch->relapse_until_ms ? watch->relapses + 1 : 0;
    if (watch->relapses >= RELAPSES_MAX)
        step_record(step, fault_key_at(RULE_REPEAT_OFFENDER, NULL, 0),
                    rule_verdict(&rules[RULE_REPEAT_OFFENDER]),
                    span_of("three times in a row, it was taken out within 7 days of its return"));
}

static bool ended_earlier(const struct fault *a, const struct fault *b)
{
    return a->clean_ms != b->clean_ms ? a->clean_ms > b->clean_ms : a->seen_age_ms < b->seen_age_ms;
}

/* The time counts from a fault's end, so that a mark that is still on the node is not adopted. */
static void remove_old_history(struct node_state *state)
{
    for (;;) {
        struct fault *oldest = NULL;
        size_t count = 0;
        for (size_t i = 0; i < state->fault_count; i++) {
            struct fault *fault = state->faults[i];
            /* Keep a contained error of this boot, which explains an ECC count. Also keep the
             * findings that explain a kernel counter. */
            if (fault->state != FINDING_HISTORY || fault->key.drill ||
                (fault_is_contained(fault) && fault->boot == state->boot) ||
                counters_use_fault(state, fault))
                continue;
            count++;
            if (!oldest || ended_earlier(fault, oldest))
                oldest = fault;
        }
        if (!oldest || (count <= HISTORY_SHOWN_MAX && oldest->clean_ms < HISTORY_SHOWN_MS))
            return;
        node_state_remove(state, oldest);
    }
}

static void end_silences(const struct judge_step *step)
{
    struct watch *watch = &step->state->watch;
    size_t kept = 0, count = watch->silence_count;
    for (size_t i = 0; i < count; i++)
        if (watch->age_ms < watch->silences[i].until_age_ms)
            watch->silences[kept++] = watch->silences[i];
    watch->silence_count = kept;
    if (kept < count)
        step_apply_silences(step);
}

void lifecycle_tick(const struct judge_step *step)
{
    struct node_state *state = step->state;
    int64_t elapsed_ms = state->watch.age_ms - state->watch.tick_age_ms;
    state->watch.tick_age_ms = state->watch.age_ms;
    state->watch.tick_wall_ms = step->observation->time_ms;

    remove_old_history(state);
    for (size_t i = 0; i < state->fault_count; i++) {
        struct fault *fault = state->faults[i];
        fault->established = fault->state != FINDING_HISTORY;
        fault->was_unhealthy |= fault_is_unhealthy(fault);
        if (fault->established)
            age_fault(step, fault, elapsed_ms);
        else
            fault->clean_ms += elapsed_ms; /* the time since it ended */
    }
    end_silences(step);
    repair_note_findings(state);
    count_relapses(step);
}

int64_t lifecycle_quiet_ms(const struct node_state *state, const struct policy *policy)
{
    const struct watch *watch = &state->watch;
    int64_t quiet_ms = INT64_MAX;
    if (state->device_count.due_age_ms > watch->age_ms)
        quiet_ms = state->device_count.due_age_ms - watch->age_ms;
    for (size_t i = 0; i < watch->silence_count; i++)
        quiet_ms = MIN(quiet_ms, watch->silences[i].until_age_ms - watch->age_ms);

    for (size_t i = 0; i < state->fault_count; i++) {
        const struct fault *fault = state->faults[i];
        if (fault->state == FINDING_HISTORY)
            continue;
        int64_t needed_ms = clean_needed_ms(state, policy, fault);
        int64_t ends_after_ms = policy_rule(policy, fault->key.rule)->ends_after_ms;
        if (fault->counting && needed_ms != INT64_MAX &&
            (fault->clean_ms < needed_ms || !lifecycle_awaits_repair(state, policy, fault)))
            quiet_ms = MIN(quiet_ms, needed_ms - fault->clean_ms);
        if (ends_after_ms && fault->state == FINDING_ACTIVE && fault->last_ms != TIME_UNKNOWN)
            quiet_ms = MIN(quiet_ms, fault->seen_age_ms - watch->age_ms + ends_after_ms + 1);
    }
    return MAX(quiet_ms, 0);
}
