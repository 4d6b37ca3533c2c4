/* SPDX-License-Identifier: Apache-2.0 */
/* membership: which job each process belongs to: by its cgroup, or else its ancestry, or else its
 * environment. A user chooses the last, so that is believed only of the job's own user. */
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

/* Adds the node's jobs and orphans to an empty sweep. Returns, for each process, the index of its
 * job or NO_JOB; the caller frees that. */
int *membership_assign(const struct sample *sample, const struct job_list *job_list,
                       struct job_snapshot *snapshot);
