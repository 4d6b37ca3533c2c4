/* SPDX-License-Identifier: Apache-2.0 */
/* baseline: what a watched node has been seen to have: a link's width, a port that was up, its
 * memory. They last over reboots, until an operator accepts the node as it is. */
#pragma once

#include "judge/step.h"

struct baseline_name {
    char text[BASELINE_NAME_SIZE];
};

struct baseline_name baseline_name(const char *kind, const char *of);

/* Returns NULL if there is none. It moves when another is set or forgotten. */
struct baseline *baseline_find(const struct judge_step *step, struct baseline_name name);

/* Notes it as seen in this boot. Does nothing on a node that is not watched, or past BASELINES_MAX.
 */
void baseline_set(const struct judge_step *step, struct baseline_name name, uint64_t value);

/* The same, unless the baseline is greater. Returns the baseline. */
uint64_t baseline_raise(const struct judge_step *step, struct baseline_name name, uint64_t value);

void baseline_forget(const struct judge_step *step, struct baseline_name name);

/* What the baseline is of, if it is of that kind; or NULL. */
const char *baseline_of(const struct baseline *baseline, const char *kind);
