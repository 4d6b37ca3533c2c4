/* SPDX-License-Identifier: Apache-2.0 */
/* user_jobs: checks one user's jobs, by running `sickbay jobs` on each of their nodes. It
 * blocks. */
#pragma once

#include "jobs/job_actions.h"

struct user_jobs {
    struct job_actions *actions; /* whose enrolled jobs these are */
    const char *program;         /* this one, at a path that the nodes have too */
    const char *own_job;         /* may be empty */
    bool by_ssh;

    /* From the last reading. */
    size_t running, pending, nodes, unread_nodes;
    struct error node_error; /* from one of the unread nodes */
};

/* Fails only if the controller does not list the jobs. */
int user_jobs_read(struct user_jobs *user_jobs, struct error *err);
