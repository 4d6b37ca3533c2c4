/* SPDX-License-Identifier: Apache-2.0 */
#include "model/job.h"

#include <stdlib.h>

#include "base/text.h"

const char *const job_state_names[] = {"idle", "running", "unknown", "starved", "stalled", NULL};
const char *const job_advice_names[] = {"none", "wait", "recheck", "requeue", NULL};
const char *const job_mapping_names[] = {"cgroup", "ancestry", "environment", "controller", NULL};

const struct job_entry *job_list_find(const struct job_list *job_list, const char *id)
{
    for (size_t i = 0; i < job_list->count; i++)
        if (strcmp(job_list->entries[i].id, id) == 0)
            return &job_list->entries[i];
    return NULL;
}

void job_list_clear(struct job_list *job_list)
{
    json_decref(job_list->text);
    free(job_list->entries);
    *job_list = (struct job_list){0};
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

struct job_reading *job_snapshot_add(struct job_snapshot *snapshot)
{
    snapshot->jobs = xgrow(snapshot->jobs, snapshot->job_count, sizeof *snapshot->jobs);
    return memset(&snapshot->jobs[snapshot->job_count++], 0, sizeof *snapshot->jobs);
}

void job_snapshot_add_unknown(struct job_snapshot *snapshot, const struct job_entry *entry,
                              const char *node, const char *cause)
{
    struct job_reading *job = job_snapshot_add(snapshot);
    *job = (struct job_reading){
        .uid = entry->uid, .mapping = MAPPED_BY_CONTROLLER, .state = JOB_UNKNOWN};
    text_copy(job->id, sizeof job->id, span_of(entry->id));
    text_copy(job->label, sizeof job->label, span_of(entry->label));
    text_copy(job->node, sizeof job->node, span_of(node));
    text_clean(job->evidence, sizeof job->evidence, span_of(cause));
}

struct job_reading *job_snapshot_find(const struct job_snapshot *snapshot, const char *id)
{
    for (size_t i = 0; i < snapshot->job_count; i++)
        if (strcmp(snapshot->jobs[i].id, id) == 0)
            return &snapshot->jobs[i];
    return NULL;
}

bool job_snapshot_has(const struct job_snapshot *snapshot, enum job_state state)
{
    for (size_t i = 0; i < snapshot->job_count; i++)
        if (snapshot->jobs[i].state == state)
            return true;
    return false;
}

void job_snapshot_clear(struct job_snapshot *snapshot)
{
    free(snapshot->jobs);
    free(snapshot->orphans);
    *snapshot = (struct job_snapshot){0};
}
