/* SPDX-License-Identifier: Apache-2.0 */
/* gpu_snapshot: judges one look at the GPUs, by comparing the bus, the driver's list and what is
 * expected. Fold the kernel log first: it says whether a memory error was contained. */
#pragma once

#include "judge/step.h"

void judge_survey(const struct fold *fold);

/* If `fault` is of a call that has not returned, takes it to have lasted too long. */
void survey_condemn_if_stuck(const struct fold *fold, struct fault *fault);

/* How long the driver may take to start the survey's GPUs before that is a fault. */
int64_t survey_start_limit_ms(const struct gpu_survey *survey);
