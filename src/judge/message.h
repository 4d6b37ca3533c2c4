/* SPDX-License-Identifier: Apache-2.0 */
/* message: judges a message that names its rule. It comes from the kernel log or from the agent. */
#pragma once

#include "judge/step.h"

void judge_message(const struct judge_step *step);

/* Ends the fault if it has not been seen for its rule's ends_after_ms. */
void message_end_if_quiet(const struct judge_step *step, struct fault *fault);

/* For a rule with a single finding about the whole node or filesystem. Counts one event, or ends
 * the finding if `evidence` is NULL. It has the same effect as a message for that rule, which is
 * how version 1 of the history stores these events. */
void message_report(const struct judge_step *step, enum rule_id rule, const char *evidence);

/* The same, but only if that starts or ends the finding. */
void message_set(const struct judge_step *step, enum rule_id rule, const char *evidence);
