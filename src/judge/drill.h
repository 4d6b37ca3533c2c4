/* SPDX-License-Identifier: Apache-2.0 */
/* drill: the life of a rehearsed fault. It is judged as a real one is, but only for the time that
 * its drill was given. Then it ends with no probation, and is forgotten. */
#pragma once

#include "judge/step.h"

/* Begins a drill in place of any other, or with no time ends it. */
void judge_drill(const struct judge_step *step);

void drill_stop(const struct judge_step *step);

/* Call it at each tick, before lifecycle_tick(). */
void drill_tick(const struct judge_step *step);

/* The fault of the drill that is on, or that has only just ended; or NULL. */
const struct fault *drill_fault(const struct node_state *state);

static inline bool drill_is_on(const struct node_state *state)
{
    return state->watch.age_ms < state->watch.drill_until_ms;
}
