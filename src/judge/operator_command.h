/* SPDX-License-Identifier: Apache-2.0 */
/* operator_command: what an operator's command does to a node's state. */
#pragma once

#include "judge/step.h"

void judge_order(const struct fold *fold);

/* Whether `clear` with this target would close the fault. An empty one means all that matter. */
bool order_clears(const char *target, const struct fault *fault);
