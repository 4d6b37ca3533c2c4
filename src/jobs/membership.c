/* SPDX-License-Identifier: Apache-2.0 */
#include "jobs/membership.h"

#include "base/map.h"
#include "base/text.h"

enum {
    ANCESTORS_MAX = 1024,
    JOBS_MAX = 4096,
    ORPHANS_MAX = 4096,
};

/* Returns NULL if no slurmstepd is above it. */
static const struct process_sample *stepd_of(const struct sample *sample,
                                             const struct process_sample *process)
{
    for (int depth = 0; process && depth < ANCESTORS_MAX; depth++) {
        if (process->by_title[0])
            return process;
        process = sample_find(sample, process->parent);
    }
    return NULL;
}

/* Where several nodes share a host, only a process's environment shows its node. A process that is
 * starting or ending has no environment, and is assigned with the rest of its job. */
static void drop_other_nodes(const struct sample *sample, struct job_claim *claims)
{
    AUTO(map_clear) struct map here = {0};
    AUTO(map_clear) struct map elsewhere = {0};
    for (size_t i = 0; i < sample->process_count; i++) {
        const struct process_sample *process = &sample->processes[i];
        struct map *jobs = process->of_other_node ? &elsewhere : &here;
        if (process->by_environment[0] && strcmp(process->by_environment, claims[i].id) == 0 &&
            !map_get(jobs, span_of(claims[i].id)))
            map_add(jobs, claims[i].id, &claims[i]);
    }
    for (size_t i = 0; i < sample->process_count; i++) {
        struct span id = span_of(claims[i].id);
        if (sample->processes[i].of_other_node || (map_get(&elsewhere, id) && !map_get(&here, id)))
            claims[i] = (struct job_claim){""};
    }
}

struct job_claim *membership_claims(const struct sample *sample)
{
    /* A cgroup whose name is not the job's id has that job's slurmstepd in it. */
    AUTO(map_clear) struct map ids = {0};
    for (size_t i = 0; i < sample->process_count; i++) {
        const struct process_sample *process = &sample->processes[i];
        if (process->by_cgroup[0] && process->by_title[0] &&
            !map_get(&ids, span_of(process->by_cgroup)))
            map_add(&ids, process->by_cgroup, (char *)process->by_title);
    }

    struct job_claim *claims = xcalloc(sample->process_count + 1, sizeof *claims);
    for (size_t i = 0; i < sample->process_count; i++) {
        const struct process_sample *process = &sample->processes[i], *stepd = NULL;
        const char *id = is_digit(process->by_cgroup[0])
                             ? process->by_cgroup
                             : map_get(&ids, span_of(process->by_cgroup));
        if (process->is_stepd || process->is_ours)
            claims[i] = (struct job_claim){""};
        else if (id)
            claims[i] = (struct job_claim){id, MAPPED_BY_CGROUP};
        else if ((stepd = stepd_of(sample, process)))
            claims[i] = (struct job_claim){stepd->by_title, MAPPED_BY_ANCESTRY};
        else
            claims[i] = (struct job_claim){process->by_environment, MAPPED_BY_ENVIRONMENT};
    }
    drop_other_nodes(sample, claims);
    return claims;
}

static struct job_reading *add_job(struct job_snapshot *snapshot, const char *id, const char *label,
                                   uid_t uid, enum job_mapping mapping)
{
    struct job_reading *job = job_snapshot_add(snapshot);
    text_copy(job->id, sizeof job->id, span_of(id));
    text_copy(job->label, sizeof job->label, span_of(*label ? label : id));
    job->uid = uid;
    job->mapping = mapping;
    return job;
}

static void add_orphan(struct job_snapshot *snapshot, const struct process_sample *process,
                       const char *id)
{
    if (snapshot->orphan_count == ORPHANS_MAX)
        return;
    snapshot->orphans = xgrow(snapshot->orphans, snapshot->orphan_count, sizeof *snapshot->orphans);
    struct orphan *orphan = &snapshot->orphans[snapshot->orphan_count++];
    *orphan = (struct orphan){process->pid, process->uid, process->start_ticks, process->age_ms};
    memcpy(orphan->name, process->name, sizeof orphan->name);
    text_copy(orphan->job, sizeof orphan->job, span_of(id));
}

/* With no controller, if two users name the same job only in their environments, each gets a
 * job. */
static int place(struct job_snapshot *snapshot, const struct job_list *job_list,
                 const struct process_sample *process, struct job_claim claim)
{
    bool sure = claim.mapping != MAPPED_BY_ENVIRONMENT;
    for (struct job_reading *job = snapshot->jobs; job < snapshot->jobs + snapshot->job_count;
         job++) {
        if (strcmp(job->id, claim.id) != 0)
            continue;
        if (sure || job->uid == process->uid) {
            job->mapping = claim.mapping < job->mapping ? claim.mapping : job->mapping;
            if (!job_list->text && !job->uid) /* the extern step is root's */
                job->uid = process->uid;
            if (!job_list->text && process->array_task[0] &&
                strcmp(process->by_environment, job->id) == 0)
                memcpy(job->label, process->array_task, sizeof job->label);
            return (int)(job - snapshot->jobs);
        }
        if (job_list->text || job->mapping != MAPPED_BY_ENVIRONMENT)
            return NO_JOB;
    }

    if (job_list->text)
        add_orphan(snapshot, process, claim.id);
    if (job_list->text || snapshot->job_count == JOBS_MAX)
        return NO_JOB;
    bool labelled = strcmp(process->by_environment, claim.id) == 0;
    add_job(snapshot, claim.id, labelled ? process->array_task : "", process->uid, claim.mapping);
    return (int)snapshot->job_count - 1;
}

int *membership_assign(const struct sample *sample, const struct job_list *job_list,
                       struct job_snapshot *snapshot)
{
    AUTO_FREE struct job_claim *claims = membership_claims(sample);
    int *jobs = xcalloc(sample->process_count + 1, sizeof *jobs);
    for (const struct job_entry *entry = job_list->entries;
         entry < job_list->entries + job_list->count; entry++)
        if (!job_entry_is_over(entry))
            add_job(snapshot, entry->id, entry->label, entry->uid, MAPPED_BY_CONTROLLER);

    for (int by_environment = 0; by_environment <= 1; by_environment++)
        for (size_t i = 0; i < sample->process_count; i++)
            if ((claims[i].mapping == MAPPED_BY_ENVIRONMENT) == by_environment)
                jobs[i] = *claims[i].id
                              ? place(snapshot, job_list, &sample->processes[i], claims[i])
                              : NO_JOB;
    return jobs;
}
