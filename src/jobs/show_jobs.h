/* SPDX-License-Identifier: Apache-2.0 */
/* show_jobs: a snapshot of one node's jobs, as text and as JSON. */
#pragma once

#include <stdio.h>

#include "model/job.h"

/* The caller owns the result. */
json_t *job_json(const struct job_reading *job);

/* What is known of a host on which no job was found. */
enum jobs_host {
    HOST_COMPUTE,
    HOST_ALLOCATED,
    HOST_NOT_COMPUTE,
    HOST_WITHOUT_SLURMD, /* and the controller was not asked, or did not answer */
};

struct jobs_report {
    const char *node;
    int64_t time_ms, window_ms;
    const struct job_snapshot *snapshot;
    const struct job_list *job_list;
    const char *error, *no_job_list; /* printable; each may be empty */
    enum jobs_host host;
    bool hides_others;
};

json_t *jobs_report_json(const struct jobs_report *report);
void show_jobs(FILE *out, const struct jobs_report *report);
