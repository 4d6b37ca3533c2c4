/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/drill.h"

#include <sys/param.h>

#include "judge/gpu/gpu_snapshot.h"

static void remove_faults(struct node_state *state)
{
    for (size_t i = state->fault_count; i-- > 0;)
        if (state->faults[i]->key.drill)
            node_state_remove(state, state->faults[i]);
}

void drill_stop(const struct judge_step *step)
{
    struct node_state *state = step->state;
    state->watch.drill_until_ms = MIN(state->watch.drill_until_ms, state->watch.age_ms);
    for (size_t i = 0; i < state->fault_count; i++)
        if (state->faults[i]->key.drill)
            step_close(step, state->faults[i], ENDING_QUIET);
}

void judge_drill(const struct judge_step *step)
{
    const struct observation *seen = step->observation;
    struct watch *watch = &step->state->watch;
    if (!seen->drill_for_ms) {
        drill_stop(step);
        return;
    }
    remove_faults(step->state);
    watch->drill_until_ms = watch->age_ms + seen->drill_for_ms;
    watch->drill_until_wall_ms = seen->time_ms + seen->drill_for_ms;
}

/* In a drill, a stuck call is raised at the tick, without waiting for another snapshot. */
static void raise_stuck_calls(const struct judge_step *step)
{
    for (size_t i = 0; i < step->state->fault_count; i++)
        if (step->state->faults[i]->key.drill)
            gpu_snapshot_raise_if_stuck(step, step->state->faults[i]);
}

void drill_tick(const struct judge_step *step)
{
    const struct watch *watch = &step->state->watch;
    if (drill_is_on(step->state))
        raise_stuck_calls(step);
    else if (watch->tick_age_ms > watch->drill_until_ms) /* an earlier tick has reported its end */
        remove_faults(step->state);
    else
        drill_stop(step);
}

const struct fault *drill_fault(const struct node_state *state)
{
    for (size_t i = 0; i < state->fault_count; i++)
        if (state->faults[i]->key.drill)
            return state->faults[i];
    return NULL;
}
