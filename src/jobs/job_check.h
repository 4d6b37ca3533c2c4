/* SPDX-License-Identifier: Apache-2.0 */
/* job_check: checks all of this node's jobs once. It blocks, and uses only its job_checker. */
#pragma once

#include "jobs/job_reader.h"
#include "slurm/commands.h"

/* Set the first five fields, and zero the rest. */
struct job_checker {
    struct job_reader job_reader;
    struct slurm *slurm; /* NULL to ask no controller */
    struct node_name node;
    bool may_use_gpus;
    /* A stuck probe cannot be killed. Inside a job, that would make Slurm drain the node. */
    bool may_probe_mounts;

    /* From the last check. */
    struct error no_job_list; /* why it had no job list; may be empty */
    bool has_slurmd, hides_others;
    json_t *answers; /* the controller's */
};

/* It is needed only if `slurm` was set. */
void job_checker_clear(struct job_checker *checker);

/* Fills an empty snapshot and job list. Fails if the processes cannot be read; the snapshot then
 * has the jobs of the last check that still run, in the unknown state. */
int job_check_run(struct job_checker *checker, int64_t window_ms, struct job_snapshot *snapshot,
                  struct job_list *job_list, struct error *err);

/* Lists what a job that has ended has left here: {"job_id", "uid", "processes", "process_count",
 * "gpu_bytes", "gpu_error"}. The caller owns *out. */
int job_check_leftovers(struct job_checker *checker, const char *id, uid_t uid, json_t **out,
                        struct error *err);
