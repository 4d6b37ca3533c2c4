/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/reading.h"

#include "judge/trend.h"

void reading_begin(const struct judge_step *step)
{
    const struct observation *seen = step->observation;
    step->state->sources[seen->source].read_uptime_ms = seen->uptime_ms;
    for (size_t i = 0; i < step->state->fault_count; i++)
        if (step->state->faults[i]->read_by == seen->source)
            step->state->faults[i]->last_result = LAST_UNREAD;
}

void reading_raise(const struct judge_step *step, struct fault_key key, struct verdict verdict,
                   struct evidence evidence)
{
    struct fault *fault = step_find(step, key);
    bool is_active = fault && fault->state == FINDING_ACTIVE;
    bool is_first = !is_active || fault->last_result != LAST_RAISED;
    if (fault && fault->state != FINDING_HISTORY && fault->from_probe)
        return; /* the probe reports it too, and will see it end first */
    if (is_active && is_first && !fault->from_event)
        fault_clear_evidence(fault);

    fault = step_record(step, key, verdict, span_of(evidence.text));
    if (!fault || fault->from_event)
        return;
    fault->read_by = step->observation->source;
    fault->last_result = LAST_RAISED;
    if (is_first)
        step_set_verdict(step, fault, verdict); /* the latest reading sets the verdict */
}

void reading_pass(const struct judge_step *step, struct fault_key key)
{
    struct fault *fault = step_find(step, key);
    if (fault && fault->read_by == step->observation->source && fault->last_result == LAST_UNREAD)
        fault->last_result = LAST_PASSED;
}

void reading_pass_all(const struct judge_step *step)
{
    for (size_t i = 0; i < step->state->fault_count; i++)
        if (step->state->faults[i]->read_by == step->observation->source)
            step->state->faults[i]->last_result = LAST_PASSED;
}

void reading_undo_pass(const struct judge_step *step, struct fault_key key)
{
    struct fault *fault = step_find(step, key);
    if (fault && fault->last_result == LAST_PASSED)
        fault->last_result = LAST_UNREAD;
}

void reading_end(const struct judge_step *step, bool failed)
{
    for (size_t i = 0; i < step->state->fault_count; i++) {
        struct fault *fault = step->state->faults[i];
        if (fault->read_by != step->observation->source || fault->from_event ||
            fault->key.drill != step->observation->drill)
            continue;
        if (fault->last_result == LAST_PASSED)
            step_end(step, fault, ENDING_READING);
        else if (fault->last_result == LAST_UNREAD && !failed && !fault_is_unhealthy(fault))
            step_end(step, fault, ENDING_QUIET);
    }
    trends_prune(step);
}
