/* SPDX-License-Identifier: Apache-2.0 */
/* orphans: kills the processes of jobs that have ended: with SIGTERM, and at the next check with
 * SIGKILL. */
#pragma once

#include "jobs/job_actions.h"

void orphans_end(struct job_actions *job_actions, const struct job_snapshot *snapshot,
                 const struct job_list *job_list);
