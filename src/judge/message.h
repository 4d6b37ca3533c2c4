/* SPDX-License-Identifier: Apache-2.0 */
/* message: judges a message that names its rule, whether the kernel's or the agent's own. */
#pragma once

#include "judge/step.h"

void judge_message(const struct judge_step *step);

/* Ends the fault if its rule lets it fade, and it has not been seen for that long. */
void message_fade(const struct judge_step *step, struct fault *fault);
