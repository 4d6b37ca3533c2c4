/* SPDX-License-Identifier: Apache-2.0 */
/* node_jobs: asks the controller about one node's jobs. Slurm has no request for a node's jobs:
 * `squeue --nodelist` downloads every job and every node of the cluster. So the caller finds the
 * ids on the node, and each is asked for alone. All that take `slurm` block. */
#pragma once

#include "slurm/commands.h"

enum {
    /* A user can put any job id in an environment, so one listing asks for only this many jobs that
     * have no slurmstepd here. */
    STEPLESS_JOBS_ASKED_MAX = 256
};

/* What the node shows of one job. */
struct local_job {
    char id[JOB_ID_SIZE];
    pid_t pid; /* with start_ticks, a process that distinguishes this run of the job */
    uint64_t start_ticks;
    bool has_step;   /* a slurmstepd of the job is here */
    bool is_working; /* so the caller will take no action on it, and an earlier answer is enough */
};

/* Initialise it to zero. */
struct local_jobs {
    struct local_job *jobs;
    size_t count;
    json_t *indexes; /* by id */
};

/* Returns the job, and adds it if it is new. The result is valid until the next call. */
struct local_job *local_jobs_get(struct local_jobs *local, const char *id);
bool local_jobs_has(const struct local_jobs *local, const char *id);
void local_jobs_clear(struct local_jobs *local);

/* Lists those of the local jobs that the controller has on `node`, including ended ones.
 *
 * *answers is NULL at first. The caller owns it, and passes it to the next call. While a job has
 * the same process, it is not asked for again if it was running and is working, or if it was over
 * and has no step. */
int node_jobs_list(struct slurm *slurm, const char *node, const struct local_jobs *local,
                   json_t **answers, struct job_list *out, struct error *err);

/* Adds the jobs that were on the node at the last listing, and not over. */
void node_jobs_add_earlier(const json_t *answers, struct local_jobs *local);

enum node_use {
    NODE_NOT_IN_SLURM, /* it is in no partition */
    NODE_FREE,         /* it may have suspended jobs */
    NODE_COMPLETING,
    NODE_MAYBE_ALLOCATED,
    NODE_ALLOCATED, /* wholly or in part */
};

/* Unlike a listing, this also shows a job that has no process on the node.
 *
 * Slurm counts allocated CPUs only when somebody asks for all nodes, so a request for one node can
 * show it as mixed long after its jobs have ended. That gives NODE_MAYBE_ALLOCATED, unless it
 * `confirms` the state by asking for all nodes. */
int node_jobs_read_use(struct slurm *slurm, const char *node, bool confirms, enum node_use *out,
                       struct error *err);
