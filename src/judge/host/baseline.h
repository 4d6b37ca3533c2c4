/* SPDX-License-Identifier: Apache-2.0 */
/* baseline: what a watched node has been seen to have: a link's width, a port that was up, its
 * memory. They last over reboots, until an operator accepts the node as it is. */
#pragma once

#include "judge/step.h"

struct norm_name {
    char text[NORM_NAME_SIZE];
};

struct norm_name norm_name(const char *kind, const char *of);

/* Returns NULL if there is none. It moves when another is set or forgotten. */
struct norm *norm_find(const struct fold *fold, struct norm_name name);

/* Notes it as seen in this boot. Does nothing on a node that is not watched, or past NORMS_MAX. */
void norm_set(const struct fold *fold, struct norm_name name, uint64_t value);

/* The same, unless the norm is greater. Returns the norm. */
uint64_t norm_raise(const struct fold *fold, struct norm_name name, uint64_t value);

void norm_forget(const struct fold *fold, struct norm_name name);

/* What the norm is of, if it is of that kind; or NULL. */
const char *norm_of(const struct norm *norm, const char *kind);
