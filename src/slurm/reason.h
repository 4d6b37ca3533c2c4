/* SPDX-License-Identifier: Apache-2.0 */
/* reason: builds and parses sickbay's drain reason. Nothing here does I/O. A reason has the mark of
 * each finding, and then the summary of the first:
 *
 *   sickbay: gpu.xid certain code=79 ... subject=gpu/0000:3b:00.0; Xid 79: GPU fell off the bus
 *
 * If Slurm has written a reason over it, that text follows after "; Slurm reported: ". */
#pragma once

#include "config/policy.h"
#include "judge/state.h"
#include "model/mark.h"

#define REASON_PREFIX "sickbay: "

/* Starts the reason of a node that has recovered and cannot be resumed yet. It has no marks, so it
 * holds no place in the budget and no repair slot. */
#define REASON_RECOVERED REASON_PREFIX "recovered, but "

/* Replaces the marks when the drain ends. scontrol cannot remove a reason, and Slurm 23.11 to 25.11
 * keeps it after a resume unless it has accounting storage. */
#define REASON_RETURNED "no longer drained by sickbay"

/* Returns the reason for the findings that take the node out, and for the pending mark of the rule
 * `pending`. Returns NULL if there are none. The caller owns the result. */
char *reason_make(const struct node_state *state, const struct policy *policy, const char *boot_id,
                  const char *pending);

/* Returns `reason` with what Slurm reported in `shown`, which is the node's present reason: Slurm's
 * own, or sickbay's. The caller owns the result. */
char *reason_add_report(const char *reason, const char *shown);

/* Returns what Slurm reported in a reason, which may be nothing. It is borrowed. */
struct span reason_report(const char *reason);

bool reason_is_sickbay(const char *reason);

/* Returns a zeroed mark if the reason has none. */
struct mark reason_first_mark(const char *reason);

/* Whether the marks say that repair is rebooting the node, or has done so. */
bool reason_shows_reboot(const char *reason);

/* Returns the finding of the first mark, or a zeroed key if the reason is not sickbay's. */
struct fault_key reason_cause(const char *reason);

/* Returns the reason's marks, one on each line. The caller owns the result. */
char *reason_marks(const char *reason);
