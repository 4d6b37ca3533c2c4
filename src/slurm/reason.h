/* SPDX-License-Identifier: Apache-2.0 */
/* reason: our mark as the reason of a drain. Nothing here does I/O. It is each finding's mark and
 * then the first one's summary:
 *
 *   sickbay: gpu.xid certain code=79 ... subject=gpu/0000:3b:00.0; Xid 79: GPU fell off the bus
 */
#pragma once

#include "config/policy.h"
#include "judge/state.h"

#define REASON_PREFIX "sickbay: "

/* For the findings that act, and one under the rule `pending`. Returns NULL if there are none. The
 * caller owns the result. */
char *reason_make(const struct node_state *state, const struct policy *policy, const char *boot_id,
                  const char *pending);

bool reason_is_ours(const char *reason);

/* The finding that it is named after; zeroed if it is not ours. */
struct fault_key reason_cause(const char *reason);

/* Its marks, one to a line. The caller owns the result. */
char *reason_marks(const char *reason);
