/* SPDX-License-Identifier: Apache-2.0 */
/* trend: what a watched node remembers between readings: how long something has been so, and how
 * much a counter has grown. */
#pragma once

#include "judge/step.h"

/* Tells one trend of a finding from its others. */
uint64_t trend_name(const struct fault_key *key, const char *part);

/* The name to give trend_grow(). It is another after each trends_restart(). */
uint64_t trend_counter_name(const struct judge_step *step, const struct fault_key *key,
                            const char *counter);

/* Makes a finding's counters count only from their next reading. Holds go on, since what they time
 * is still so. */
void trends_restart(const struct judge_step *step, const struct fault_key *key);

/* How often that has been done in this boot. */
uint64_t trends_restarts(const struct judge_step *step, const struct fault_key *key);

/* Call it while something is so. Returns for how long every reading has said that. */
int64_t trend_hold(const struct judge_step *step, uint64_t name);

/* Gives how much the counter has grown in the last window, or at least five sixths of it; or
 * nothing at its first reading. Growth is spread over the time since the last reading. A fall is a
 * reset, and counts nothing. */
struct reading trend_grow(const struct judge_step *step, uint64_t name, uint64_t value,
                          int64_t window_ms);

/* Of the trends that the observation's source has not touched, a hold is over, and a counter is
 * forgotten once its window has passed. */
void trends_prune(const struct judge_step *step);
