/* SPDX-License-Identifier: Apache-2.0 */
/* totals: adds up, reading by reading, how each GPU serves each job or pod that holds it. None of
 * this bears on a status. */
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

/* Puts the time since the last reading to each holder's account. If that is over `max_gap_ms`,
 * nobody was watching, and only its findings count. */
void usage_totals_read(struct usage_totals *totals, const struct node_state *state,
                       const struct telemetry *telemetry, int64_t max_gap_ms);

/* Opens an account for each new holding. Returns the records of those that have ended, and of any
 * that has run for long, so that a crash loses little. The caller owns the list. */
json_t *usage_totals_set_owners(struct usage_totals *totals, const struct node_state *state,
                                const struct holdings *holdings);

/* The records of the open accounts. The caller owns the list. */
json_t *usage_totals_records(const struct usage_totals *totals);

void usage_totals_clear(struct usage_totals *totals);

enum lag {
    LAG_NONE,
    LAG_CLOCK,
    LAG_POWER,
    LAG_HEAT,
};

/* Whether, and why, one of a holder's GPUs has been slower than the median of the others. */
enum lag usage_totals_find_lag(const struct usage *gpus, size_t count, size_t which);
