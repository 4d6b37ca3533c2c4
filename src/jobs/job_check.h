/* SPDX-License-Identifier: Apache-2.0 */
/* job_check: one look at all of this node's jobs. It blocks, and touches nothing but its examiner.
 */
#pragma once

#include "jobs/job_reader.h"
#include "slurm/commands.h"

/* Set the first five fields, and zero the rest. */
struct examiner {
    struct scout scout;
    struct slurm *slurm; /* NULL to ask no controller */
    struct node_name node;
    bool may_use_gpus;
    /* A probe that sticks cannot be killed, and inside a job that would make Slurm drain the node.
     */
    bool may_probe_mounts;

    struct error no_roster; /* why the last look had none; may be empty */
};

/* Fills an empty sweep and roster. Fails if the processes cannot be read; the sweep then has
 * whatever jobs the controller lists, as unknown. */
int examine_jobs(struct examiner *examiner, int64_t window_ms, struct sweep *sweep,
                 struct roster *roster, struct error *err);

/* Lists what a job that has ended has left here: {"job_id", "uid", "processes", "process_count",
 * "gpu_bytes", "gpu_error"}. The caller owns *out. */
int examine_leftovers(struct examiner *examiner, const char *id, uid_t uid, json_t **out,
                      struct error *err);
