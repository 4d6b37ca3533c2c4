/* SPDX-License-Identifier: Apache-2.0 */
/* job_states: decides the state of each of a node's jobs, and the advice, from one sample. */
#pragma once

#include "model/job.h"

/* `members` is from membership_assign(). A job that seems idle may still be using a GPU. */
void jobs_judge(const struct sample *sample, const int *members, const struct job_list *job_list,
                struct job_snapshot *snapshot);

/* Checks the idle jobs' GPUs. If they could not be read, `use` is NULL and `cause` says why. */
void jobs_add_gpu_use(const struct sample *sample, const int *members, const struct gpu_use *use,
                      const char *cause, struct job_snapshot *snapshot);

/* Whether a stalled job may be waiting on that mount; and records that our probe of it hangs
 * too. */
bool job_may_await(const struct job_reading *job, const struct mount_sample *mount);
void jobs_add_hung_mount(struct job_snapshot *snapshot, const struct mount_sample *mount);

struct job_count {
    uint32_t in_state, known;
};

/* Leaves out the jobs that are suspended or still starting. */
struct job_count jobs_count(const struct job_snapshot *snapshot, enum job_state state);

/* Whether two or more, and most of those whose state is known, are in that state. */
bool jobs_mostly_are(const struct job_snapshot *snapshot, enum job_state state);

/* Sets each one's advice, and whether the node is stalled. */
void jobs_advise(struct job_snapshot *snapshot);

/* For every job in that state. */
void jobs_advise_wait(struct job_snapshot *snapshot, enum job_state state);
