/* SPDX-License-Identifier: Apache-2.0 */
#include "jobs/orphans.h"

#include <inttypes.h>
#include <signal.h>

#include "jobs/sampler.h"
#include "slurm/requeue.h"

/* The controller drops a job within minutes of its end, so we keep the job's owner. */
static void remember_owners(struct job_actions *job_actions, const struct job_snapshot *snapshot,
                            const struct job_list *job_list)
{
    json_t *owners = json_object();
    for (size_t i = 0; i < snapshot->orphan_count; i++) {
        json_t *known = json_object_get(job_actions->owners, snapshot->orphans[i].job);
        if (known)
            json_object_set(owners, snapshot->orphans[i].job, known);
    }
    for (size_t i = 0; i < job_list->count; i++)
        json_object_set_new(owners, job_list->entries[i].id,
                            json_integer(job_list->entries[i].uid));
    json_decref(job_actions->owners);
    job_actions->owners = owners;
}

/* Never root's: a daemon that root started from inside a job keeps that job's variables. */
static bool may_kill(struct job_actions *job_actions, const struct orphan *orphan, json_t *answers)
{
    const json_t *owner = json_object_get(job_actions->owners, orphan->job);
    if (!orphan->uid || !owner || json_integer_value(owner) != orphan->uid ||
        orphan->age_ms < settings_duration_ms(&job_actions->settings, SETTING_JOBS_MIN_AGE))
        return false;

    struct error ignored;
    if (!json_object_get(answers, orphan->job))
        json_object_set_new(
            answers, orphan->job,
            json_boolean(requeue_job_is_over(&job_actions->slurm, orphan->job, &ignored) == 1));
    return json_is_true(json_object_get(answers, orphan->job));
}

static bool is_still_there(const struct orphan *orphan)
{
    uint64_t start_ticks = 0;
    return sampler_read_start(orphan->pid, &start_ticks) && start_ticks == orphan->start_ticks;
}

void orphans_end(struct job_actions *job_actions, const struct job_snapshot *snapshot,
                 const struct job_list *job_list)
{
    bool dry_run = settings_flag(&job_actions->settings, SETTING_DRY_RUN);
    json_auto_t *answers = json_object();
    json_auto_t *before = job_actions->signalled;
    job_actions->signalled = json_object();
    remember_owners(job_actions, snapshot, job_list);

    for (const struct orphan *orphan = snapshot->orphans;
         orphan < snapshot->orphans + snapshot->orphan_count; orphan++) {
        AUTO_FREE char *key =
            xasprintf("%d %" PRIu64 " %d", orphan->pid, orphan->start_ticks, dry_run);
        bool again = json_object_get(before, key) != NULL;
        if (!may_kill(job_actions, orphan, answers) || !is_still_there(orphan) ||
            (!dry_run && kill(orphan->pid, again ? SIGKILL : SIGTERM) < 0))
            continue;
        json_object_set_new(job_actions->signalled, key, json_true());
        if (!again)
            job_actions_note(
                job_actions, "action-end-orphan", STATUS_HEALTHY,
                json_pack("{ss si ss sI sb}", "job_id", orphan->job, "pid", orphan->pid, "name",
                          orphan->name, "uid", (json_int_t)orphan->uid, "dry_run", dry_run),
                "%s %s (pid %d), whose job %s is over", dry_run ? "would end" : "ended",
                orphan->name, orphan->pid, orphan->job);
    }
}
