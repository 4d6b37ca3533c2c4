/* SPDX-License-Identifier: Apache-2.0 */
/* counters: finds faults from the kernel's error counters, which remain after the log lines are
 * overwritten. The part of a count that this boot's findings do not include is recorded as new
 * events. So a fault is counted once, whether or not its log line was read, and a cleared finding
 * stays cleared until the counter grows. */
#pragma once

#include "judge/host/host_items.h"

/* Records the new events in `count`, which is a counter of the candidate's own fault. */
void candidate_count(struct candidate candidate, struct reading count, struct evidence evidence);

/* Judges the reading's ITEM_COUNTER items, and updates whether the causes of earlier findings
 * remain. */
void judge_counters(const struct judge_step *step);

/* Whether a counter is compared with this fault. Such a fault must be kept after it has ended. */
bool counters_use_fault(const struct node_state *state, const struct fault *fault);
