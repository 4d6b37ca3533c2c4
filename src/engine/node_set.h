/* SPDX-License-Identifier: Apache-2.0 */
/* node_set: the judge's state for each of any number of nodes. Sources deliver to it, and reports
 * come from it. */
#pragma once

#include "base/map.h"
#include "config/policy.h"
#include "model/report.h"

/* Set `policy`, which is borrowed, and zero the rest. */
struct ward {
    const struct policy *policy;
    struct map nodes;
    struct ranked_node *ranking;
};

struct observer ward_observer(struct ward *ward);

/* The report borrows from the ward, until its next observation or report. */
struct report ward_report(struct ward *ward, int64_t now_ms);

void ward_clear(struct ward *ward);
