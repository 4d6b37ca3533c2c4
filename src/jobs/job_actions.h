/* SPDX-License-Identifier: Apache-2.0 */
/* job_actions: what the agent and the doctor do after each check of the jobs: track jobs and
 * stalls, requeue jobs and end orphans. It blocks, and changes only its own struct. It leaves its
 * events in `notes`. */
#pragma once

#include <stdio.h>

#include "base/clock.h"
#include "jobs/job_tracker.h"
#include "slurm/commands.h"

struct job_actions {
    struct settings settings; /* its own copy */
    struct slurm slurm;
    const struct clock *clock; /* system_clock, unless the owner sets another */
    const char *campaign;
    FILE *episodes;       /* where to append them as CSV; may be NULL */
    bool sees_whole_jobs; /* and not one node's part of them */

    struct job_tracker job_tracker;
    struct stall_tracker stall_tracker;
    json_t *owners;    /* from the id of a job to its user's uid */
    json_t *signalled; /* its keys are the orphans that were sent SIGTERM */

    /* Results of the last check. */
    json_t *notes; /* {"type", "level", "message", "detail"}; the owner empties the list */
    struct job_reading starved; /* newly confirmed as caused by the node; or its id is empty */
    size_t counts[JOB_STATE_COUNT];
    int64_t longest_wait_ms, pause_ms;
};

/* The struct must not move afterwards. */
void job_actions_init(struct job_actions *actions, const struct settings *settings);
void job_actions_set_settings(struct job_actions *actions, const struct settings *settings);

/* `per_node` has one entry for each job and node, with the advice from that one check. */
void job_actions_conclude(struct job_actions *actions, const struct job_snapshot *per_node,
                          const struct job_list *job_list);

/* Makes an event for each episode that is still open. */
void job_actions_finish(struct job_actions *actions);
void job_actions_clear(struct job_actions *actions);

/* Takes over `detail`. */
void job_actions_note(struct job_actions *actions, const char *type, enum status level,
                      json_t *detail, const char *format, ...) PRINTF_LIKE(5);
