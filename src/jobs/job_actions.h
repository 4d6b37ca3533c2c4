/* SPDX-License-Identifier: Apache-2.0 */
/* job_actions: what follows from each sweep, for the agent and the doctor alike: cases, episodes,
 * requeues and the ending of orphans. It blocks, and touches nothing but its own struct; what there
 * is to tell it leaves in `notes`. */
#pragma once

#include <stdio.h>

#include "jobs/job_tracker.h"
#include "jobs/stall_tracker.h"
#include "slurm/commands.h"

struct rounds {
    struct settings settings; /* its own copy */
    struct slurm slurm;
    const char *campaign;
    FILE *episodes;       /* where to append them as CSV; may be NULL */
    bool sees_whole_jobs; /* and not one node's part of them */

    struct casebook book;
    struct spells spells;
    json_t *owners;    /* each job that orphans name, to its user's uid */
    json_t *signalled; /* each orphan that has had its SIGTERM */

    /* Of the last sweep. */
    json_t *notes; /* {"type", "level", "message", "detail"}; the owner empties the list */
    struct error
        offence; /* empty unless a starvation has just been confirmed that is the node's fault */
    size_t counts[JOB_STATE_COUNT];
    int64_t longest_wait_ms, pause_ms;
};

/* The struct must not move afterwards. */
void rounds_init(struct rounds *rounds, const struct settings *settings);
void rounds_set_settings(struct rounds *rounds, const struct settings *settings);

/* `parts` has each job on each node, with the advice of that one look. */
void rounds_conclude(struct rounds *rounds, const struct sweep *parts, const struct roster *roster);

/* Notes the episodes that are still open. */
void rounds_finish(struct rounds *rounds);
void rounds_clear(struct rounds *rounds);

/* Takes over `detail`. */
void rounds_note(struct rounds *rounds, const char *type, enum status level, json_t *detail,
                 const char *format, ...) PRINTF_LIKE(5);
