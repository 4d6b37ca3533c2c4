/* SPDX-License-Identifier: Apache-2.0 */
/* reading: findings that stand for as long as a source's readings show them. Between a beginning
 * and an end, each is raised, passed, or left unread. */
#pragma once

#include "judge/step.h"

void reading_begin(const struct judge_step *step);

void reading_raise(const struct judge_step *step, struct fault_key key, struct verdict verdict,
                   struct evidence evidence);

/* It was looked for and not found. Raising it outranks this. */
void reading_pass(const struct judge_step *step, struct fault_key key);

/* For a reading that has looked for everything; then one may be taken back as unread. */
void reading_pass_all(const struct judge_step *step);
void reading_withhold(const struct judge_step *step, struct fault_key key);

/* Ends what passed. What is unread ends too, unless it has taken something out of service or the
 * reading has `failed` altogether. */
void reading_end(const struct judge_step *step, bool failed);
