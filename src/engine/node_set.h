/* SPDX-License-Identifier: Apache-2.0 */
/* node_set: the judge's state for any number of nodes. It takes observations and gives reports. */
#pragma once

#include "base/map.h"
#include "config/policy.h"
#include "model/report.h"

/* Set `policy`, which is borrowed, and zero the rest. */
struct node_set {
    const struct policy *policy;
    struct map nodes;
    struct ranked_node *ranking;
};

struct observer node_set_observer(struct node_set *node_set);

/* The report borrows from the set, until the next observation or report. */
struct report node_set_report(struct node_set *node_set, int64_t now_ms);

void node_set_clear(struct node_set *node_set);
