/* SPDX-License-Identifier: Apache-2.0 */
/* trend: what a watched node keeps between readings: how long a condition has held, and how much a
 * counter has grown. */
#pragma once

#include "judge/step.h"

/* The name of one of a finding's trends. `part` distinguishes them. */
uint64_t trend_name(const struct fault_key *key, const char *part);

/* The name to pass to trend_grow(). It changes after each trends_restart(). */
uint64_t trend_counter_name(const struct judge_step *step, const struct fault_key *key,
                            const char *counter);

/* Makes a finding's counters start again from their next reading. trend_hold() is not affected,
 * because its condition is still true. */
void trends_restart(const struct judge_step *step, const struct fault_key *key);

/* How many times that has been done in this boot. */
uint64_t trends_restarts(const struct judge_step *step, const struct fault_key *key);

/* Call it at each reading in which a condition holds. Returns how long it has held. */
int64_t trend_hold(const struct judge_step *step, uint64_t name);

/* Returns the counter's growth in the last window (at least five sixths of it); unknown at the
 * first reading. Growth is spread evenly over the time since the last reading. A decrease is a
 * reset, and counts as no growth. */
struct reading trend_grow(const struct judge_step *step, uint64_t name, uint64_t value,
                          int64_t window_ms);

/* Removes the source's trends that this reading did not update: a condition at once, and a counter
 * after its window has passed. */
void trends_prune(const struct judge_step *step);
