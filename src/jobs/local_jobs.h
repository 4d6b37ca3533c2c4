/* SPDX-License-Identifier: Apache-2.0 */
/* local_jobs: finds the jobs that a sample shows, so that the controller is asked only for those.
 */
#pragma once

#include "slurm/node_jobs.h"

/* Fills an empty list. */
void local_jobs_find(const struct sample *sample, struct local_jobs *local);
