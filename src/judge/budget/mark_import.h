/* SPDX-License-Identifier: Apache-2.0 */
/* mark_import: converts findings to marks, and marks back to findings. An agent that finds our mark
 * on its node adopts the finding, so a lost history does not return a broken node to service. An
 * adopted finding needs the same proof to end as any other. */
#pragma once

#include "judge/step.h"
#include "model/mark.h"

/* Lists the faults that take something out, and those of the rule `pending` that need approval. The
 * first gives the mark its name. The caller frees the list. */
const struct fault **mark_import_list(const struct node_state *state, const char *pending,
                                      size_t *out_count);

/* Returns the mark for a fault, with all that an agent needs to adopt it. */
struct mark mark_import_make(const struct node_state *state, const struct fault *fault,
                             const char *boot_id);

/* `marks` has one mark per line. Returns the key of the first, or a zeroed key if there is none.
 * Real findings come first, so the result is a drill only if all the marks are drills. */
struct fault_key mark_import_first_key(struct span marks);

/* Judges an observed mark. Returns its fault, or NULL if the mark was not adopted. */
struct fault *mark_import_judge(const struct judge_step *step);
