/* SPDX-License-Identifier: Apache-2.0 */
/* survey: judges one look at the GPUs, by comparing the bus, the driver's list and what is
 * expected. Fold the kernel log first: it says whether a memory error was contained. */
#pragma once

#include "judge/fold.h"

void judge_survey(const struct fold *fold);

/* Whether the last probe got through to what a key is about. */
bool probe_vouches_for(const struct node_state *state, const struct fault_key *key);
