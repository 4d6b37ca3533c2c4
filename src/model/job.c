/* SPDX-License-Identifier: Apache-2.0 */
#include "model/job.h"

#include <stdlib.h>

#include "base/text.h"

const char *const job_state_names[] = {"idle", "running", "unknown", "starved", "stalled", NULL};
const char *const job_advice_names[] = {"none", "wait", "recheck", "requeue", NULL};
const char *const job_mapping_names[] = {"cgroup", "ancestry", "environment", "controller", NULL};

const struct job_entry *roster_find(const struct roster *roster, const char *id)
{
    for (size_t i = 0; i < roster->count; i++)
        if (strcmp(roster->entries[i].id, id) == 0)
            return &roster->entries[i];
    return NULL;
}

void roster_clear(struct roster *roster)
{
    json_decref(roster->text);
    free(roster->entries);
    *roster = (struct roster){0};
}

bool job_entry_is_running(const struct job_entry *entry)
{
    return strcmp(entry->state, "RUNNING") == 0;
}

bool job_entry_is_under_way(const struct job_entry *entry)
{
    static const char *const states[] = {"RUNNING", "SUSPENDED", "STOPPED", NULL};
    return text_index(states, entry->state) >= 0;
}

bool job_entry_is_over(const struct job_entry *entry)
{
    static const char *const ends[] = {"COMPLETED",     "CANCELLED", "FAILED",    "TIMEOUT",
                                       "NODE_FAIL",     "PREEMPTED", "BOOT_FAIL", "DEADLINE",
                                       "OUT_OF_MEMORY", NULL};
    return text_index(ends, entry->state) >= 0;
}

struct job_look *sweep_add(struct sweep *sweep)
{
    sweep->jobs = xgrow(sweep->jobs, sweep->job_count, sizeof *sweep->jobs);
    return memset(&sweep->jobs[sweep->job_count++], 0, sizeof *sweep->jobs);
}

void sweep_add_unknown(struct sweep *sweep, const struct job_entry *entry, const char *node,
                       const char *cause)
{
    struct job_look *job = sweep_add(sweep);
    *job =
        (struct job_look){.uid = entry->uid, .mapping = MAPPED_BY_CONTROLLER, .state = JOB_UNKNOWN};
    text_copy(job->id, sizeof job->id, span_of(entry->id));
    text_copy(job->label, sizeof job->label, span_of(entry->label));
    text_copy(job->node, sizeof job->node, span_of(node));
    text_clean(job->evidence, sizeof job->evidence, span_of(cause));
}

struct job_look *sweep_find(const struct sweep *sweep, const char *id)
{
    for (size_t i = 0; i < sweep->job_count; i++)
        if (strcmp(sweep->jobs[i].id, id) == 0)
            return &sweep->jobs[i];
    return NULL;
}

bool sweep_has(const struct sweep *sweep, enum job_state state)
{
    for (size_t i = 0; i < sweep->job_count; i++)
        if (sweep->jobs[i].state == state)
            return true;
    return false;
}

void sweep_clear(struct sweep *sweep)
{
    free(sweep->jobs);
    free(sweep->orphans);
    *sweep = (struct sweep){0};
}
