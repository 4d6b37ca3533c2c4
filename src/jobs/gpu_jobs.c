/* SPDX-License-Identifier: Apache-2.0 */
#include "jobs/gpu_jobs.h"

#include "base/json_path.h"
#include "base/text.h"
#include "jobs/membership.h"
#include "slurm/commands.h"

struct pid_text {
    char text[16];
};

static struct pid_text key_of(const struct gpu_user *user)
{
    struct pid_text key;
    text_format(key.text, sizeof key.text, "%d", user->pid);
    return key;
}

bool gpu_jobs_prune(json_t *known, const struct gpu_use *use)
{
    json_auto_t *kept = json_object();
    bool has_unknown = false;
    for (const struct gpu_user *user = use->users; user < use->users + use->count; user++) {
        json_t *job = json_object_get(known, key_of(user).text);
        has_unknown |= json_object_set(kept, key_of(user).text, job) < 0;
    }
    json_object_clear(known);
    json_object_update(known, kept);
    return has_unknown;
}

/* A process that runs as root within a job belongs to the job's user. */
static json_t *describe_job(const struct process_sample *process, const struct job_reading *job)
{
    return json_pack("{ss ss sI}", "id", job->id, "label", job->label, "uid",
                     (json_int_t)(process->uid ? process->uid : job->uid));
}

void gpu_jobs_look_up(json_t *known, const struct gpu_use *use, struct job_reader *reader)
{
    const struct sample *sample = NULL;
    struct error ignored; /* no owner is shown, and the next reading tries again */
    if (job_reader_sample(reader, slurm_node_name(reader->settings).text, 0, &sample, &ignored) <
        0) {
        job_reader_release(reader);
        return;
    }

    AUTO(job_snapshot_clear) struct job_snapshot snapshot = {0};
    AUTO_FREE int *members = membership_assign(sample, &(struct job_list){0}, &snapshot);
    for (const struct gpu_user *user = use->users; user < use->users + use->count; user++) {
        const struct process_sample *process = sample_find(sample, user->pid);
        int member = process ? members[process - sample->processes] : NO_JOB;
        json_object_set_new(known, key_of(user).text,
                            member == NO_JOB ? json_object()
                                             : describe_job(process, &snapshot.jobs[member]));
    }
    job_reader_release(reader);
}

void gpu_jobs_add_holdings(const json_t *known, const struct gpu_use *use,
                           struct holdings *holdings)
{
    for (const struct gpu_user *user = use->users; user < use->users + use->count; user++) {
        const json_t *job = json_object_get(known, key_of(user).text);
        AUTO_FREE char *owner = xasprintf(OWNER_JOB "%s", json_path_text(job, "id"));
        AUTO_FREE char *alias = xasprintf(OWNER_JOB "%s", json_path_text(job, "label"));
        struct holding *added =
            json_object_size(job) ? holdings_add(holdings, &user->pci, owner, alias) : NULL;
        if (added)
            added->uid = (uid_t)json_path_integer(job, "uid");
    }
}
