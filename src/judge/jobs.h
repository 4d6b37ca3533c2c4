/* SPDX-License-Identifier: Apache-2.0 */
/* jobs: what a check of the node's Slurm jobs says about the node, for the rules filesystem.stall
 * and node.starves-jobs. */
#pragma once

#include "judge/step.h"

/* Whether `count` of the `known` jobs are enough to suspect a common cause. */
static inline bool jobs_are_most(size_t count, size_t known)
{
    return count >= 2 && count * 2 > known;
}

void judge_jobs(const struct judge_step *step);
void judge_starvation(const struct judge_step *step);
