/* SPDX-License-Identifier: Apache-2.0 */
/* reason: builds and parses sickbay's drain reason. Nothing here does I/O. A reason has the mark of
 * each finding, and then the summary of the first:
 *
 *   sickbay: gpu.xid certain code=79 ... subject=gpu/0000:3b:00.0; Xid 79: GPU fell off the bus
 */
#pragma once

#include "config/policy.h"
#include "judge/state.h"

#define REASON_PREFIX "sickbay: "

/* Returns the reason for the findings that take the node out, and for the pending mark of the rule
 * `pending`. Returns NULL if there are none. The caller owns the result. */
char *reason_make(const struct node_state *state, const struct policy *policy, const char *boot_id,
                  const char *pending);

bool reason_is_sickbay(const char *reason);

/* Returns the finding of the first mark, or a zeroed key if the reason is not sickbay's. */
struct fault_key reason_cause(const char *reason);

/* Returns the reason's marks, one on each line. The caller owns the result. */
char *reason_marks(const char *reason);
