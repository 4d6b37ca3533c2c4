/* SPDX-License-Identifier: Apache-2.0 */
/* baseline: stores what a watched node has had before, such as a link's width, a port that was up
 * or its memory size. Baselines are kept across reboots, until an operator accepts the node as it
 * is. */
#pragma once

#include "judge/step.h"

struct baseline_name {
    char text[BASELINE_NAME_SIZE];
};

struct baseline_name baseline_name(const char *kind, const char *of);

/* Returns NULL if there is none. Setting or forgetting a baseline invalidates the pointer. */
struct baseline *baseline_find(const struct judge_step *step, struct baseline_name name);

/* Stores the value with the current boot. Adds no baseline during a drill, on a node that is not
 * watched, or beyond BASELINES_MAX. */
void baseline_set(const struct judge_step *step, struct baseline_name name, uint64_t value);

/* Like baseline_set(), but keeps the stored value if it is greater. Returns the resulting value. */
uint64_t baseline_raise(const struct judge_step *step, struct baseline_name name, uint64_t value);

void baseline_forget(const struct judge_step *step, struct baseline_name name);

/* Returns the part of the baseline's name after `kind`, or NULL if it is of another kind. */
const char *baseline_of(const struct baseline *baseline, const char *kind);
