/* SPDX-License-Identifier: Apache-2.0 */
/* membership: finds the job of each process: by its cgroup, or else its ancestors, or else its
 * environment. A user can set any environment, so that counts only for the job's own user. */
#pragma once

#include "model/job.h"

enum {
    NO_JOB = -1
};

struct job_claim {
    const char *id; /* empty if it names none */
    enum job_mapping mapping;
};

/* The job that each process of the sample names, unchecked. The caller frees the list. */
struct job_claim *membership_claims(const struct sample *sample);

/* Adds the node's jobs and orphans to an empty snapshot. Returns, for each process, the index of
 * its job or NO_JOB; the caller frees that. */
int *membership_assign(const struct sample *sample, const struct job_list *job_list,
                       struct job_snapshot *snapshot);
