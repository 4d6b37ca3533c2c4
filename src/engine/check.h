/* SPDX-License-Identifier: Apache-2.0 */
/* check: judges this node once, with no memory, from its kernel log and a probe of its GPUs. What
 * cannot be read makes the node unknown, so a check itself never fails. */
#pragma once

#include "engine/inspection.h"
#include "engine/node_set.h"

/* The caller owns the result, which is what was read. */
struct inspection *check_node(struct node_set *node_set, const struct run_config *config,
                              unsigned what);
