/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/fold.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/mem.h"

static bool graver(struct verdict a, struct verdict b)
{
    if (a.status != b.status)
        return a.status > b.status;
    return a.certain != b.certain ? a.certain : a.remedy > b.remedy;
}

static void change(const struct fold *fold, struct fault *fault, enum finding_state state,
                   struct verdict verdict)
{
    struct transition transition = {fault->key, fault->state, state, fault_status(fault)};
    bool altered = graver(verdict, fault->verdict) || graver(fault->verdict, verdict);
    bool notable = state != fault->state || (state == FINDING_ACTIVE && altered);

    fault->state = state;
    fault->verdict = verdict;
    transition.status_now = fault_status(fault);
    if (transition.status_now < transition.status_was)
        fold->state->saturated = false;

    struct transitions *list = fold->transitions;
    if (list && notable) {
        list->items = xgrow(list->items, list->count, sizeof transition);
        list->items[list->count++] = transition;
    }
}

void fold_set_verdict(const struct fold *fold, struct fault *fault, struct verdict verdict)
{
    change(fold, fault, fault->state, verdict);
}

void fold_end(const struct fold *fold, struct fault *fault, enum ending ending)
{
    if (fault->state == FINDING_HISTORY)
        return;
    fault->ending = ending;
    change(fold, fault, FINDING_HISTORY, fault->verdict);
}

struct fault *fold_find(const struct fold *fold, struct fault_key key)
{
    key.drill = fold->observation->drill;
    return node_state_find(fold->state, &key);
}

bool fold_comes_after(const struct fold *fold, const struct fault *fault)
{
    const struct observation *seen = fold->observation;
    if (seen->boot < fault->boot || (seen->drill && !fault->key.drill))
        return false;
    if (seen->telling != fault->telling)
        return !seen->retold;
    return seen->time_ms == TIME_UNKNOWN || seen->time_ms >= fault->told_ms;
}

static void count_sighting(struct fault *fault, const struct observation *seen)
{
    if (fault->telling != seen->telling) {
        fault->telling = seen->telling;
        fault->told_ms = TIME_UNKNOWN;
        fault->retellable = fault->count;
        if (seen->retold)
            fault->streak = fault->seen_count = 0;
    }
    fault->streak += seen->count;
    fault->told_ms = MAX(fault->told_ms, seen->time_ms);

    uint64_t repeats = seen->retold ? MIN(seen->count, fault->retellable) : 0;
    fault->retellable -= repeats;
    fault->count += seen->count - repeats;

    /* Tellings keep different clocks, so a repeat must not stretch the times. */
    if (seen->time_ms == TIME_UNKNOWN || (repeats && fault->first_ms != TIME_UNKNOWN))
        return;
    if (fault->first_ms == TIME_UNKNOWN || seen->time_ms < fault->first_ms)
        fault->first_ms = seen->time_ms;
    fault->last_ms = MAX(fault->last_ms, seen->time_ms);
}

struct fault *fold_record(const struct fold *fold, struct fault_key key, struct verdict verdict,
                          struct span evidence)
{
    const struct observation *seen = fold->observation;
    bool current = fold_is_current(fold);

    key.drill = seen->drill;
    struct fault *fault = node_state_find(fold->state, &key);
    if (!fault) {
        fault = node_state_add(fold->state, &key, current && verdict.status == STATUS_UNHEALTHY);
        if (!fault)
            return NULL;
        fault->verdict = verdict;
        if (fault_key_gpu(&key))
            node_state_gpu(fold->state, fault_key_gpu(&key));
    }

    bool revives = current && fault->state == FINDING_HISTORY;
    if (revives) {
        fault->streak = fault->seen_count = 0;
        fault->from_event = false;
    }
    count_sighting(fault, seen);
    if (!current && fault->state == FINDING_ACTIVE)
        return NULL;

    if (revives || graver(verdict, fault->verdict)) {
        fault_clear_evidence(fault); /* so that the line behind the verdict comes first */
        change(fold, fault, current ? FINDING_ACTIVE : FINDING_HISTORY, verdict);
    }
    fault_add_evidence(fault, evidence);
    fault->boot = MAX(fault->boot, seen->boot);
    fault->from_event |= seen->kind != OBSERVED_SURVEY;
    return fault;
}
