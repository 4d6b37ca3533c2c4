/* SPDX-License-Identifier: Apache-2.0 */
/* reading: findings that stay active while a source's readings show them. Between reading_begin()
 * and reading_end(), each finding is raised, passed, or left unread. */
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
