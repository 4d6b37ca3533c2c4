/* SPDX-License-Identifier: Apache-2.0 */
#include "jobs/orphans.h"

#include <inttypes.h>
#include <signal.h>

#include "jobs/sampler.h"
#include "slurm/requeue.h"

/* The controller forgets a job within minutes of its end, and with it whose the job was. */
static void remember_owners(struct rounds *rounds, const struct sweep *sweep,
                            const struct roster *roster)
{
    json_t *owners = json_object();
    for (size_t i = 0; i < sweep->orphan_count; i++) {
        json_t *known = json_object_get(rounds->owners, sweep->orphans[i].job);
        if (known)
            json_object_set(owners, sweep->orphans[i].job, known);
    }
    for (size_t i = 0; i < roster->count; i++)
        json_object_set_new(owners, roster->entries[i].id, json_integer(roster->entries[i].uid));
    json_decref(rounds->owners);
    rounds->owners = owners;
}

/* A daemon that root once started from inside a job has that job's variables for good. */
static bool may_end(struct rounds *rounds, const struct orphan *orphan, json_t *answers)
{
    const json_t *owner = json_object_get(rounds->owners, orphan->job);
    if (!orphan->uid || !owner || json_integer_value(owner) != orphan->uid ||
        orphan->age_ms < settings_duration_ms(&rounds->settings, SETTING_JOBS_MIN_AGE))
        return false;

    struct error ignored;
    if (!json_object_get(answers, orphan->job))
        json_object_set_new(
            answers, orphan->job,
            json_boolean(requeue_job_is_over(&rounds->slurm, orphan->job, &ignored) == 1));
    return json_is_true(json_object_get(answers, orphan->job));
}

static bool is_still_there(const struct orphan *orphan)
{
    uint64_t start_ticks = 0;
    return sampler_read_start(orphan->pid, &start_ticks) && start_ticks == orphan->start_ticks;
}

void orphans_end(struct rounds *rounds, const struct sweep *sweep, const struct roster *roster)
{
    bool dry_run = settings_flag(&rounds->settings, SETTING_DRY_RUN);
    json_auto_t *answers = json_object();
    json_auto_t *before = rounds->signalled;
    rounds->signalled = json_object();
    remember_owners(rounds, sweep, roster);

    for (const struct orphan *orphan = sweep->orphans;
         orphan < sweep->orphans + sweep->orphan_count; orphan++) {
        AUTO_FREE char *key =
            xasprintf("%d %" PRIu64 " %d", orphan->pid, orphan->start_ticks, dry_run);
        bool again = json_object_get(before, key) != NULL;
        if (!may_end(rounds, orphan, answers) || !is_still_there(orphan) ||
            (!dry_run && kill(orphan->pid, again ? SIGKILL : SIGTERM) < 0))
            continue;
        json_object_set_new(rounds->signalled, key, json_true());
        if (!again)
            rounds_note(rounds, "action-end-orphan", STATUS_HEALTHY,
                        json_pack("{ss si ss sI sb}", "job_id", orphan->job, "pid", orphan->pid,
                                  "name", orphan->name, "uid", (json_int_t)orphan->uid, "dry_run",
                                  dry_run),
                        "%s %s (pid %d), whose job %s is over", dry_run ? "would end" : "ended",
                        orphan->name, orphan->pid, orphan->job);
    }
}
