/* SPDX-License-Identifier: Apache-2.0 */
/* saved_jobs: what the agent keeps about jobs for its next run, as a JSON object in the checkpoint:
 * their timers, what was reported of them, the open stalls, and the orphans. */
#pragma once

#include "jobs/job_actions.h"

/* Replaces the contents of `saved`. `due_ms` is the uptime at which the next check is due. */
void saved_jobs_write(json_t *saved, const struct job_actions *actions, const char *boot_id,
                      int64_t due_ms);

/* Records that the agent is still running at that uptime. */
void saved_jobs_note_running(json_t *saved, int64_t now_ms);

/* Loads them into `actions`, which must have concluded no check. Each time is moved forward by the
 * time in which the agent did not run. After a reboot nothing is kept, and each stall gets a note
 * that ends it. Damaged data is ignored. Returns when the next check is due, or 0 if not known. */
int64_t saved_jobs_read(json_t *saved, struct job_actions *actions, const char *boot_id);
