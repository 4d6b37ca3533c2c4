/* SPDX-License-Identifier: Apache-2.0 */
/* repair_plan: chooses the next step of a repair. It starts with the remedy of the node's findings,
 * and moves to a stronger step if that has been tried. */
#pragma once

#include "judge/repair_record.h"

struct repair_plan {
    enum repair_phase step;    /* resetting, rebooting or proving; or none for now */
    const struct fault *cause; /* of the step or the hand-over; may be NULL */
    gpu_set gpus;              /* to reset */
    struct evidence hand_over; /* why a person must take over; or empty */
};

struct repair_plan repair_plan_make(const struct node_state *state, const struct policy *policy);

/* Starts or ends the finding repair.handed-over, as the plan says. Call it after each tick, and
 * after each reading: a reading that changes no finding is not recorded, and a replay would miss
 * it. */
void repair_plan_judge_hand_over(const struct judge_step *step);

void judge_repair_runner(const struct judge_step *step);

/* Whether a finding needs a reset or a reboot, or may soon need one. */
bool repair_plan_is_wanted(const struct node_state *state, const struct policy *policy);

/* Returns the state of the proof for the current findings and settings. */
enum proof repair_plan_proof(const struct node_state *state, const struct policy *policy);
