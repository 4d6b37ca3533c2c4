/* SPDX-License-Identifier: Apache-2.0 */
/* conditions: a node's report as its two Kubernetes conditions. Nothing here does I/O. */
#pragma once

#include <jansson.h>

#include "judge/state.h"

#define REASON_AWAITING_BUDGET "AwaitingBudget"
#define REASON_HELD_BACK "HeldBack"
#define REASON_COVERAGE_LOST "CoverageLost"

/* A list of both, each with its type, status, reason and message. The caller owns it. */
json_t *conditions_make(const struct node_state *state, const struct node_report *report);

/* A strategic patch of the node's status; or NULL if it is as `wanted` and no `heartbeat` is due.
 * NULL for `wanted` removes them. The caller owns it. */
json_t *conditions_patch(const json_t *wanted, const json_t *node, bool heartbeat, int64_t now_ms);

/* Lends the node's condition of that type, or returns NULL. */
const json_t *node_condition(const json_t *node, const char *type);

/* Accepts NULL. */
bool condition_is_drill(const json_t *condition);
