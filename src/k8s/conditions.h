/* SPDX-License-Identifier: Apache-2.0 */
/* conditions: turns a node's report into its two Kubernetes conditions. Nothing here does I/O. */
#pragma once

#include <jansson.h>

#include "judge/state.h"

#define REASON_AWAITING_BUDGET "AwaitingBudget"
#define REASON_HELD_BACK "HeldBack"
#define REASON_COVERAGE_LOST "CoverageLost"

/* Returns a list of both conditions, with type, status, reason and message. The caller owns it. */
json_t *conditions_make(const struct node_state *state, const struct node_report *report);

/* Returns a strategic merge patch for the Node's status, which the caller owns. Returns NULL if
 * nothing differs and `heartbeat` is false. If `wanted` is NULL, the patch removes both
 * conditions. */
json_t *conditions_patch(const json_t *wanted, const json_t *node, bool heartbeat, int64_t now_ms);

/* Returns the Node's condition of that type (borrowed), or NULL. */
const json_t *node_condition(const json_t *node, const char *type);

/* Accepts NULL. */
bool condition_is_drill(const json_t *condition);
