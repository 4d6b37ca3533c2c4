/* SPDX-License-Identifier: Apache-2.0 */
/* requeue: what is done to jobs and to what they leave behind. These block. */
#pragma once

#include "slurm/commands.h"

/* Requeues this run of the job, if it is still running. With a node to `avoid`, it also excludes
 * that, unless the job could then run nowhere. Returns 1 if it has, and 0 if not; `err` then says
 * why, or is empty.
 *
 * The job is never held, so no crash can leave it so. Slurm keeps a requeued job from starting for
 * two minutes by default, which is time enough to add the exclusion. */
int requeue_job(struct slurm *slurm, const struct job_entry *entry, const char *avoid,
                struct error *err);

/* Takes this run of the job off its nodes, even if it is suspended or stopped. */
int requeue_or_cancel(struct slurm *slurm, const struct job_entry *entry, struct error *err);

/* Returns 1 if the controller says that the job has ended, or has forgotten it, and otherwise 0. */
int requeue_job_is_over(struct slurm *slurm, const char *id, struct error *err);
