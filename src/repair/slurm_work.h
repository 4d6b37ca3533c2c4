/* SPDX-License-Identifier: Apache-2.0 */
/* slurm_work: lists and evicts the Slurm jobs that delay a repair. Both block. */
#pragma once

#include "repair/step.h"

/* Adds each job as a key of run->work. Each fills run->err if it fails. */
int slurm_work_list(struct repair_step *run);

/* Requeues the node's jobs, and cancels those that cannot be requeued. */
int slurm_work_evict(struct repair_step *run);
