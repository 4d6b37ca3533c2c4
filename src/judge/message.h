/* SPDX-License-Identifier: Apache-2.0 */
/* message: judges a message that names its rule, whether the kernel's or the agent's own. */
#pragma once

#include "judge/step.h"

void judge_message(const struct judge_step *step);

/* Ends the fault if its rule lets it fade, and it has not been seen for that long. */
void message_end_if_quiet(const struct judge_step *step, struct fault *fault);

/* For a rule that has one finding, about the whole node or filesystem. Counts a sighting; or ends
 * the finding if `evidence` is NULL. The effect is that of a message which names the rule, as
 * version 1 of the history stores these. */
void message_report(const struct judge_step *step, enum rule_id rule, const char *evidence);

/* The same, but only if that starts or ends the finding. */
void message_set(const struct judge_step *step, enum rule_id rule, const char *evidence);
