/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/drill.h"

#include <sys/param.h>

#include "judge/gpu/gpu_snapshot.h"

static void forget(struct node_state *state)
{
    for (size_t i = state->fault_count; i-- > 0;)
        if (state->faults[i]->key.drill)
            node_state_remove(state, state->faults[i]);
}

void drill_stop(const struct fold *fold)
{
    struct node_state *state = fold->state;
    state->watch.drill_until_ms = MIN(state->watch.drill_until_ms, state->watch.age_ms);
    for (size_t i = 0; i < state->fault_count; i++)
        if (state->faults[i]->key.drill)
            fold_close(fold, state->faults[i], ENDING_QUIET);
}

void judge_drill(const struct fold *fold)
{
    const struct observation *seen = fold->observation;
    struct watch *watch = &fold->state->watch;
    if (!seen->drill_for_ms) {
        drill_stop(fold);
        return;
    }
    forget(fold->state);
    watch->drill_until_ms = watch->age_ms + seen->drill_for_ms;
    watch->drill_until_wall_ms = seen->time_ms + seen->drill_for_ms;
}

/* A rehearsed hang does not wait to be taken for one. */
static void hasten(const struct fold *fold)
{
    for (size_t i = 0; i < fold->state->fault_count; i++)
        if (fold->state->faults[i]->key.drill)
            survey_condemn_if_stuck(fold, fold->state->faults[i]);
}

void drill_tick(const struct fold *fold)
{
    const struct watch *watch = &fold->state->watch;
    if (drill_is_on(fold->state))
        hasten(fold);
    else if (watch->tick_age_ms > watch->drill_until_ms) /* so its end has been told */
        forget(fold->state);
    else
        drill_stop(fold);
}

const struct fault *drill_fault(const struct node_state *state)
{
    for (size_t i = 0; i < state->fault_count; i++)
        if (state->faults[i]->key.drill)
            return state->faults[i];
    return NULL;
}
