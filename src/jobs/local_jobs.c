/* SPDX-License-Identifier: Apache-2.0 */
#include "jobs/local_jobs.h"

#include "jobs/job_states.h"
#include "jobs/membership.h"

/* A job with no step is distinguished by its newest process, which changes if it runs again. */
static void add_members(const struct sample *sample, struct local_jobs *local)
{
    AUTO_FREE struct job_claim *claims = membership_claims(sample);
    for (size_t i = 0; i < sample->process_count; i++) {
        const struct process_sample *process = &sample->processes[i];
        struct local_job *job = *claims[i].id ? local_jobs_get(local, claims[i].id) : NULL;
        if (job && process->start_ticks >= job->start_ticks) {
            job->pid = process->pid;
            job->start_ticks = process->start_ticks;
        }
    }
}

/* A job with steps is distinguished by its oldest slurmstepd, which lasts while other steps come
 * and go. Where several nodes share a host, a step is of the node that has the job's processes. */
static void add_steps(const struct sample *sample, struct local_jobs *local)
{
    AUTO(local_jobs_clear) struct local_jobs elsewhere = {0};
    for (size_t i = 0; i < sample->process_count; i++)
        if (sample->processes[i].of_other_node)
            local_jobs_get(&elsewhere, sample->processes[i].by_environment);

    for (size_t i = 0; i < sample->process_count; i++) {
        const struct process_sample *process = &sample->processes[i];
        const char *id = process->by_title;
        if (!*id || (local_jobs_has(&elsewhere, id) && !local_jobs_has(local, id)))
            continue;
        struct local_job *job = local_jobs_get(local, id);
        if (!job->has_step || process->start_ticks < job->start_ticks) {
            job->pid = process->pid;
            job->start_ticks = process->start_ticks;
        }
        job->has_step = true;
    }
}

/* Of several readings with one id, the first has the processes that are surely the job's. */
static void mark_working(const struct sample *sample, struct local_jobs *local)
{
    static const struct job_list no_list;
    AUTO(job_snapshot_clear) struct job_snapshot snapshot = {0};
    AUTO_FREE int *members = membership_assign(sample, &no_list, &snapshot);
    jobs_judge(sample, members, &no_list, &snapshot);
    for (size_t i = snapshot.job_count; i-- > 0;)
        local_jobs_get(local, snapshot.jobs[i].id)->is_working =
            snapshot.jobs[i].state == JOB_RUNNING;
}

void local_jobs_find(const struct sample *sample, struct local_jobs *local)
{
    add_members(sample, local);
    add_steps(sample, local);
    mark_working(sample, local);
}
