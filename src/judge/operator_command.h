/* SPDX-License-Identifier: Apache-2.0 */
/* operator_command: what an operator's command does to a node's state. */
#pragma once

#include "judge/step.h"

void judge_operator_command(const struct judge_step *step);

/* Whether `clear` would close the fault. An empty target matches all but healthy findings. */
bool operator_command_clears(const char *target, const struct fault *fault);
