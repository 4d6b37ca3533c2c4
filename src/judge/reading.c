/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/reading.h"

#include "judge/trend.h"

void reading_begin(const struct fold *fold)
{
    const struct observation *seen = fold->observation;
    fold->state->sources[seen->source].read_uptime_ms = seen->uptime_ms;
    for (size_t i = 0; i < fold->state->fault_count; i++)
        if (fold->state->faults[i]->read_by == seen->source)
            fold->state->faults[i]->look = LOOK_UNREAD;
}

void reading_raise(const struct fold *fold, struct fault_key key, struct verdict verdict,
                   struct sentence evidence)
{
    struct fault *fault = fold_find(fold, key);
    bool is_active = fault && fault->state == FINDING_ACTIVE;
    bool is_first = !is_active || fault->look != LOOK_RAISED;
    if (fault && fault->state != FINDING_HISTORY && fault->from_probe)
        return; /* the probe has it too, and is the first to see it end */
    if (is_active && is_first && !fault->from_event)
        fault_clear_evidence(fault);

    fault = fold_record(fold, key, verdict, span_of(evidence.text));
    if (!fault || fault->from_event)
        return;
    fault->read_by = fold->observation->source;
    fault->look = LOOK_RAISED;
    if (is_first)
        fold_set_verdict(fold, fault, verdict); /* a reading is a state: the latest stands */
}

void reading_pass(const struct fold *fold, struct fault_key key)
{
    struct fault *fault = fold_find(fold, key);
    if (fault && fault->read_by == fold->observation->source && fault->look == LOOK_UNREAD)
        fault->look = LOOK_PASSED;
}

void reading_pass_all(const struct fold *fold)
{
    for (size_t i = 0; i < fold->state->fault_count; i++)
        if (fold->state->faults[i]->read_by == fold->observation->source)
            fold->state->faults[i]->look = LOOK_PASSED;
}

void reading_withhold(const struct fold *fold, struct fault_key key)
{
    struct fault *fault = fold_find(fold, key);
    if (fault && fault->look == LOOK_PASSED)
        fault->look = LOOK_UNREAD;
}

void reading_end(const struct fold *fold, bool failed)
{
    for (size_t i = 0; i < fold->state->fault_count; i++) {
        struct fault *fault = fold->state->faults[i];
        if (fault->read_by != fold->observation->source || fault->from_event ||
            fault->key.drill != fold->observation->drill)
            continue;
        if (fault->look == LOOK_PASSED)
            fold_end(fold, fault, ENDING_READING);
        else if (fault->look == LOOK_UNREAD && !failed && !fault_is_grave(fault))
            fold_end(fold, fault, ENDING_QUIET);
    }
    trends_tidy(fold);
}
