/* SPDX-License-Identifier: Apache-2.0 */
/* gpu_jobs: which Slurm job each of the GPUs' processes belongs to. */
#pragma once

#include "jobs/job_reader.h"
#include "model/usage.h"

/* `known` maps each pid to {"id", "label"} of its job, or to {} for none. */

/* Drops the pids that no longer use a GPU. Returns whether any pid is not in `known` yet. */
bool gpu_jobs_prune(json_t *known, const struct gpu_use *use);

/* Finds the job of each pid. It blocks, and uses only its arguments. */
void gpu_jobs_look_up(json_t *known, const struct gpu_use *use, struct job_reader *reader);

void gpu_jobs_add_holdings(const json_t *known, const struct gpu_use *use,
                           struct holdings *holdings);
