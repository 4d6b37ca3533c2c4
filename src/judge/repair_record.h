/* SPDX-License-Identifier: Apache-2.0 */
/* repair_record: records a node's repairs, and applies their effect to its findings.
 * judge/repair_plan.h chooses the next step. */
#pragma once

#include "base/clock.h"
#include "judge/budget/removal.h"
#include "judge/step.h"
#include "model/mark.h"

#define ATTEMPT_WINDOW_MS (7 * DAY_MS)

void judge_repair(const struct judge_step *step);

/* Call it at each tick. */
void repair_note_findings(struct node_state *state);

/* Whether an event is too old to act on, or is known only from a mark. Somebody may have reset the
 * GPU since then, and the readings may not show that. */
bool repair_event_is_stale(const struct node_state *state, const struct fault *fault);

/* A new boot ends the repair in progress. */
void repair_note_boot(struct node_state *state);

/* Call it while the node is in service. If an operator has just cleared it, this resets its
 * attempts. */
void repair_note_return(struct node_state *state, bool just_cleared);

/* Counts the attempts in the last ATTEMPT_WINDOW_MS. */
uint32_t repair_count_attempts(const struct node_state *state);

/* The GPUs that are being reset, or are waiting for it. */
gpu_set repair_gpus(const struct node_state *state);

/* Whether only the work on those GPUs must end, so that the rest of the node stays in service. */
bool repair_is_confined(const struct node_state *state, const struct policy *policy);

void repair_write_mark(const struct node_state *state, struct mark *mark);

/* Adds the mark's attempts that are missing from the state. */
void repair_read_mark(const struct judge_step *step, const struct mark *mark);
