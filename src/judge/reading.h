/* SPDX-License-Identifier: Apache-2.0 */
/* reading: findings that stay active while a source's readings show them. Between reading_begin()
 * and reading_end(), each finding is raised, passed, or left unread. A trend carries a value from
 * one reading to the next: how long a condition has held, or how much a counter has grown. */
#pragma once

#include "judge/step.h"

void reading_begin(const struct judge_step *step);

void reading_raise(const struct judge_step *step, struct fault_key key, struct verdict verdict,
                   struct evidence evidence);

/* The fault was tested for and not found. Has no effect if this reading raises it. */
void reading_pass(const struct judge_step *step, struct fault_key key);

/* Passes all the source's findings. reading_undo_pass() then sets one back to unread. */
void reading_pass_all(const struct judge_step *step);
void reading_undo_pass(const struct judge_step *step, struct fault_key key);

/* Ends the findings that passed. Unread findings end too, unless they are unhealthy or the whole
 * reading has `failed`. */
void reading_end(const struct judge_step *step, bool failed);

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
