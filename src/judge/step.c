/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/step.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "config/tuning.h"

struct evidence evidence_text(const char *format, ...)
{
    struct evidence sentence;
    FORMAT_INTO(sentence.text, format);
    return sentence;
}

static bool is_worse(struct verdict a, struct verdict b)
{
    if (a.status != b.status)
        return a.status > b.status;
    return a.certain != b.certain ? a.certain : a.remedy > b.remedy;
}

bool transition_is_change(const struct transition *transition, const struct fault *fault)
{
    struct verdict was = transition->verdict_was;
    return transition->was != fault_shown_state(fault) ||
           (fault->state != FINDING_HISTORY &&
            (is_worse(was, fault->verdict) || is_worse(fault->verdict, was)));
}

static bool is_silenced(const struct watch *watch, const struct fault *fault)
{
    for (size_t i = 0; i < watch->silence_count; i++)
        if (watch->age_ms < watch->silences[i].until_age_ms &&
            fault_key_matches(&fault->key, watch->silences[i].target))
            return true;
    return false;
}

static void change(const struct judge_step *step, struct fault *fault, enum finding_state state,
                   struct verdict verdict)
{
    struct transition transition = {fault->key, fault_shown_state(fault),
                                    .status_was = fault_status(fault),
                                    .verdict_was = fault->verdict};
    bool was_unhealthy = fault_is_unhealthy(fault);

    if (state != fault->state) {
        fault->clean_ms = 0;
        fault->counting = false;
    }
    fault->state = state;
    fault->verdict = verdict;
    fault->established &= state != FINDING_HISTORY;
    fault->silenced = is_silenced(&step->state->watch, fault);
    if (!fault_needs_approval(fault))
        fault->approval = APPROVAL_UNASKED;
    step->state->saturated &= !was_unhealthy || fault_is_unhealthy(fault);

    transition.now = fault_shown_state(fault);
    transition.status_now = fault_status(fault);
    struct transitions *list = step->transitions;
    if (list && transition_is_change(&transition, fault)) {
        list->items = xgrow(list->items, list->count, sizeof transition);
        list->items[list->count++] = transition;
    }
}

struct verdict step_tune(const struct judge_step *step, const char *rule, struct verdict verdict)
{
    int status = policy_status(step->policy, rule);
    if (status >= 0 && verdict.status != STATUS_HEALTHY && verdict.status != STATUS_UNKNOWN)
        verdict.status = (enum status)status;
    if (policy_mode(step->policy, rule) == MODE_REPORT)
        verdict.status = MIN(verdict.status, STATUS_DEGRADED);
    if (verdict.unconfirmed && verdict.status == STATUS_UNHEALTHY)
        verdict.status = STATUS_DEGRADED;
    verdict.certain &= verdict.status == STATUS_UNHEALTHY;
    return verdict;
}

/* The rule's own verdict is kept too, for when the settings change back. */
static void give_verdict(const struct judge_step *step, struct fault *fault,
                         enum finding_state state, struct verdict untuned)
{
    struct verdict verdict = step_tune(step, fault->key.rule, untuned);
    fault->is_tuned = verdict.status != untuned.status;
    fault->untuned = fault->is_tuned ? untuned : (struct verdict){0};
    change(step, fault, state, fault->is_tuned ? verdict : untuned);
}

static bool needs_probation(const struct fault *fault)
{
    return fault->established && fault_is_unhealthy(fault);
}

void step_set_verdict(const struct judge_step *step, struct fault *fault, struct verdict verdict)
{
    if (!needs_probation(fault) ||
        step_tune(step, fault->key.rule, verdict).status == STATUS_UNHEALTHY)
        give_verdict(step, fault, fault->state, verdict);
    else if (verdict.status != STATUS_UNKNOWN)
        step_end(step, fault, ENDING_RECOVERY);
}

void step_force_verdict(const struct judge_step *step, struct fault *fault, struct verdict verdict)
{
    give_verdict(step, fault, fault->state, verdict);
}

void step_close(const struct judge_step *step, struct fault *fault, enum ending ending)
{
    if (fault->state == FINDING_HISTORY)
        return;
    fault->ending = ending;
    change(step, fault, FINDING_HISTORY, fault->verdict);
}

void step_end(const struct judge_step *step, struct fault *fault, enum ending ending)
{
    if (fault->state != FINDING_ACTIVE || policy_rule(step->policy, fault->key.rule)->latched)
        return;
    if (ending == ENDING_BOOT && fault->established && fault_awaits_new_part(fault))
        return;
    fault->ending = ending;
    change(step, fault, needs_probation(fault) ? FINDING_PROBATION : FINDING_HISTORY,
           fault->verdict);
}

void step_apply_silences(const struct judge_step *step)
{
    for (size_t i = 0; i < step->state->fault_count; i++) {
        struct fault *fault = step->state->faults[i];
        change(step, fault, fault->state, fault->verdict);
    }
}

struct fault *step_find(const struct judge_step *step, struct fault_key key)
{
    key.drill = step->observation->drill;
    return node_state_find(step->state, &key);
}

bool step_finds_confirmed(const struct judge_step *step, struct fault_key key)
{
    const struct fault *fault = step_find(step, key);
    return fault && fault->state == FINDING_ACTIVE && !fault->verdict.unconfirmed;
}

bool step_report_unconfirmed(const struct judge_step *step, struct verdict *verdict,
                             struct evidence *evidence)
{
    verdict->unconfirmed = true;
    text_append(evidence->text, sizeof evidence->text, "; not yet confirmed by a later reading");
    return !step->state->watch.on || step->state->watch.watcher != WATCHER_AGENT;
}

bool step_finds_active(const struct judge_step *step, struct fault_key key)
{
    const struct fault *fault = step_find(step, key);
    return fault && fault->state == FINDING_ACTIVE;
}

void step_set_blind(const struct judge_step *step, enum source source, struct evidence cause)
{
    if (step->state->sources[source].state != COVERAGE_BLIND)
        node_state_set_coverage(step->state, source, COVERAGE_BLIND, span_of(cause.text));
}

bool step_comes_after(const struct judge_step *step, const struct fault *fault)
{
    const struct observation *seen = step->observation;
    if (seen->boot < fault->boot || (seen->drill && !fault->key.drill))
        return false;
    /* A run that saves its state follows the log, so its lines are in order. */
    if (seen->segment != fault->segment || watch_is_saved(&step->state->watch))
        return !seen->may_repeat;
    int64_t order_ms = observation_order_ms(seen);
    return order_ms == TIME_UNKNOWN || order_ms >= fault->segment_last_ms;
}

static void count_sighting(struct fault *fault, const struct observation *seen, uint64_t count)
{
    if (fault->segment != seen->segment) {
        fault->segment = seen->segment;
        fault->segment_last_ms = TIME_UNKNOWN;
        fault->repeatable = fault->count;
        if (seen->may_repeat)
            fault->streak = fault->seen_count = 0;
    }
    fault->streak += count;
    fault->segment_last_ms = MAX(fault->segment_last_ms, observation_order_ms(seen));

    uint64_t repeats = seen->may_repeat ? MIN(count, fault->repeatable) : 0;
    fault->repeatable -= repeats;
    fault->count += count - repeats;

    /* Segments can have different clocks, so a repeated event must not change the times. */
    if (seen->time_ms == TIME_UNKNOWN || (repeats && fault->first_ms != TIME_UNKNOWN))
        return;
    if (fault->first_ms == TIME_UNKNOWN || seen->time_ms < fault->first_ms)
        fault->first_ms = seen->time_ms;
    fault->last_ms = MAX(fault->last_ms, seen->time_ms);
}

struct fault *step_record(const struct judge_step *step, struct fault_key key,
                          struct verdict untuned, struct span evidence)
{
    const struct observation *seen = step->observation;
    bool current = step_is_current(step);
    struct verdict verdict = step_tune(step, key.rule, untuned);
    if (policy_mode(step->policy, key.rule) == MODE_OFF)
        return NULL;

    key.drill = seen->drill;
    struct fault *fault = node_state_find(step->state, &key);
    if (!fault) {
        fault = node_state_add(step->state, &key, current && verdict.status == STATUS_UNHEALTHY);
        if (!fault)
            return NULL;
        fault->verdict = verdict;
        if (fault_key_gpu(&key))
            node_state_gpu(step->state, fault_key_gpu(&key));
    }

    bool is_reading = observation_is_reading(seen);
    bool reactivates =
        current && (fault->state == FINDING_HISTORY ||
                    (fault->state == FINDING_PROBATION && verdict.status == STATUS_UNHEALTHY));
    if (reactivates) {
        fault->streak = fault->seen_count = 0;
        fault->from_event = fault->from_log = fault->from_probe = fault->in_repair = false;
        fault->cause_remains = false;
        fault->read_by = SOURCE_KERNEL_LOG;
        /* If it returns right after a clear, keep the time at which it began. */
        if (fault->ending != ENDING_CLEARED || !step->state->watch.just_cleared)
            fault->began_age_ms = step->state->watch.age_ms;
    }
    /* A reading that stays the same is one event, however often it is taken. */
    count_sighting(fault, seen, is_reading && !reactivates ? 0 : seen->count);
    if (!reactivates && fault->state != (current ? FINDING_ACTIVE : FINDING_HISTORY))
        return NULL;

    if (reactivates || is_worse(verdict, fault->verdict)) {
        fault_clear_evidence(fault); /* so that the verdict's own line comes first */
        give_verdict(step, fault, current ? FINDING_ACTIVE : FINDING_HISTORY, untuned);
    }
    fault_add_evidence(fault, evidence);
    fault->boot = MAX(fault->boot, seen->boot);
    fault->only_from_mark = seen->kind == OBSERVED_MARK;
    fault->from_event |= !is_reading;
    fault->from_probe |= seen->kind == OBSERVED_GPU_SNAPSHOT;
    fault->from_log |= seen->source == SOURCE_KERNEL_LOG;
    fault->seen_age_ms = step->state->watch.age_ms;
    if (verdict.status >= fault->verdict.status) {
        fault->clean_ms = 0;
        fault->counting = false;
    }
    return fault;
}
