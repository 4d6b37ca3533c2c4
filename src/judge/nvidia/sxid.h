/* SPDX-License-Identifier: Apache-2.0 */
/* sxid: judges the errors of an NVSwitch. */
#pragma once

#include "judge/step.h"

void judge_sxid(const struct judge_step *step);

/* Gives a code that has no class the status that the step's policy sets for those. */
void sxid_apply_settings(const struct judge_step *step, struct fault *fault);
