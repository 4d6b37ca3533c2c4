/* SPDX-License-Identifier: Apache-2.0 */
/* requeue: requeues and cancels jobs, and checks whether they have ended. All block. */
#pragma once

#include "slurm/commands.h"

/* Requeues this run of the job, if it is still running. If `avoid` names a node, it also excludes
 * that node, unless the job could then run nowhere. Returns 1 if it excluded the node. Returns 0 if
 * it only requeued; `err` then has the reason, or is empty.
 *
 * It does not hold the job, so a crash cannot leave the job held. By default Slurm delays a
 * requeued job for two minutes, which is enough time to add the exclusion. */
int requeue_job(struct slurm *slurm, const struct job_entry *entry, const char *avoid,
                struct error *err);

/* Requeues this run of the job, even if it is suspended or stopped. Cancels a job that does not
 * allow requeuing. */
int requeue_or_cancel(struct slurm *slurm, const struct job_entry *entry, struct error *err);

/* Returns 1 if the job has ended or the controller no longer knows it, and 0 if it has not
 * ended. */
int requeue_job_is_over(struct slurm *slurm, const char *id, struct error *err);
