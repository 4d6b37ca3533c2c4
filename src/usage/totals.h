/* SPDX-License-Identifier: Apache-2.0 */
/* totals: adds up each GPU's throttling, clock and errors for each job or pod that uses it. The
 * totals do not affect any status. */
#pragma once

#include "judge/state.h"
#include "model/usage.h"

/* Zeroed at first. */
struct usage_totals {
    struct usage *open;
    size_t count;
    struct telemetry last;
    int64_t read_age_ms;
};

/* Adds the time since the last reading to each open usage. If that time is over `max_gap_ms`, the
 * metrics are skipped and only findings are added. */
void usage_totals_read(struct usage_totals *totals, const struct node_state *state,
                       const struct telemetry *telemetry, int64_t max_gap_ms);

/* Opens a usage for each new holding. Closes each usage whose holding has ended, or that is 30
 * minutes old (so that a crash loses little). Returns their records, which the caller owns. */
json_t *usage_totals_set_owners(struct usage_totals *totals, const struct node_state *state,
                                const struct holdings *holdings);

/* Returns the records of the open usages. The caller owns the list. */
json_t *usage_totals_records(const struct usage_totals *totals);

void usage_totals_clear(struct usage_totals *totals);
