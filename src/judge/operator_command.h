/* SPDX-License-Identifier: Apache-2.0 */
/* operator_command: what an operator's command does to a node's state. */
#pragma once

#include "judge/step.h"

void judge_operator_command(const struct judge_step *step);

/* Whether `clear` with this target would close the fault. An empty one means all that matter. */
bool operator_command_clears(const char *target, const struct fault *fault);
