/* SPDX-License-Identifier: Apache-2.0 */
/* mark_import: an agent that finds our mark on its node takes the finding for its own, so that a
 * lost history returns no broken node to service. The finding then ends as any other does: on
 * proof. */
#pragma once

#include "judge/step.h"
#include "model/mark.h"

/* The faults that act, and those under the rule `stake`; the one to name the mark after comes
 * first. The caller frees the list. */
const struct fault **mark_import_list(const struct node_state *state, const char *pending,
                                      size_t *out_count);

/* What an agent would need, to adopt this fault. */
struct mark mark_import_mark(const struct node_state *state, const struct fault *fault,
                             const char *boot_id);

/* The finding that marks, one to a line, are named after; zeroed if there is none. Real ones come
 * first, so it is a drill only if there is nothing else. */
struct fault_key mark_import_first_key(struct span marks);

/* Judges an observation of a mark. Returns its fault, or NULL if there is none now. */
struct fault *mark_import_judge(const struct judge_step *step);
