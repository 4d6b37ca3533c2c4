/* SPDX-License-Identifier: Apache-2.0 */
/* repair: what a node remembers of its repairs, and what they do to its findings. What to do next
 * is in judge/repair_plan.h. */
#pragma once

#include "base/clock.h"
#include "judge/budget/removal.h"
#include "judge/step.h"
#include "model/mark.h"

#define ATTEMPT_WINDOW_MS (7 * DAY_MS)

void judge_repair(const struct judge_step *step);

/* Call it at each tick. */
void repair_note_findings(struct node_state *state);

/* Whether an event is too old to act on, or was never seen by us. Somebody may have reset the GPU
 * since, and no reading need show that. */
bool repair_event_is_stale(const struct node_state *state, const struct fault *fault);

/* A new boot ends whatever was under way. */
void repair_note_boot(struct node_state *state);

/* The node is in service. If a person has `vouched` for it, its attempts start again. */
void repair_note_return(struct node_state *state, bool just_cleared);

/* Those of the last ATTEMPT_WINDOW_MS. */
uint32_t repair_count_attempts(const struct node_state *state);

/* The GPUs whose reset is under way, or awaited. */
gpu_set repair_gpus(const struct node_state *state);

/* Whether only the work on those need end, and the rest of the node may stay in service. */
bool repair_is_confined(const struct node_state *state, const struct policy *policy);

void repair_write_mark(const struct node_state *state, struct mark *mark);

/* Takes from a mark the attempts that the state does not know of. */
void repair_read_mark(const struct judge_step *step, const struct mark *mark);
