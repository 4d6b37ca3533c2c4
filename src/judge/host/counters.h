/* SPDX-License-Identifier: Apache-2.0 */
/* counters: the kernel counts some of the faults that it logs, and the count outlasts the line.
 * Whatever a counter has beyond this boot's findings is an event. So a fault counts once, whether
 * or not its line was read, and a finding that is cleared stays so until the counter grows. */
#pragma once

#include "judge/host/host_items.h"

/* For a count of the charge's own fault. */
void candidate_count(struct candidate candidate, struct reading count, struct evidence evidence);

/* Judges the reading's parts of the kind ITEM_COUNTER, and notes whether the causes of earlier
 * findings remain. */
void judge_counters(const struct judge_step *step);

/* Whether a counter is compared with the fault, which must then be kept though it is over. */
bool counters_need(const struct node_state *state, const struct fault *fault);
