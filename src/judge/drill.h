/* SPDX-License-Identifier: Apache-2.0 */
/* drill: starts and ends a simulated fault. It is judged like a real fault until the drill's time
 * is up. It then ends without probation, and is removed from the state. */
#pragma once

#include "judge/step.h"

/* Starts a drill, which replaces any other. A duration of 0 ends the drill. */
void judge_drill(const struct judge_step *step);

void drill_stop(const struct judge_step *step);

/* Call it at each tick, before lifecycle_tick(). */
void drill_tick(const struct judge_step *step);

/* Returns the fault of the drill that is running or has just ended; or NULL. */
const struct fault *drill_fault(const struct node_state *state);

static inline bool drill_is_on(const struct node_state *state)
{
    return state->watch.age_ms < state->watch.drill_until_ms;
}
