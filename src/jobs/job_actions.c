/* SPDX-License-Identifier: Apache-2.0 */
#include "jobs/job_actions.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "jobs/show_jobs.h"
#include "read/host/proc.h"
#include "slurm/requeue.h"
#include "stalls/show_episodes.h"

void job_actions_note(struct job_actions *actions, const char *type, enum status level,
                      json_t *detail, const char *format, ...)
{
    struct error message;
    FORMAT_INTO(message.text, format);
    json_array_append_new(actions->notes,
                          json_pack("{ss si ss so}", "type", type, "level", level, "message",
                                    error_printable(&message).text, "detail", detail));
}

static struct time_text format_rounded(int64_t ms)
{
    return duration_format(ms - ms % (ms > 10 * MINUTE_MS ? MINUTE_MS : SECOND_MS));
}

static void on_episode(void *context, const struct episode *reported)
{
    struct job_actions *actions = context;
    struct episode episode = *reported;
    episode.cluster = settings_text(&actions->settings, SETTING_CLUSTER);
    episode.campaign = actions->campaign;
    if (episode.end_ms == TIME_UNKNOWN) {
        if (!actions->sees_whole_jobs) /* only the fleet uses it, and the doctor has no fleet */
            job_actions_note(actions, "stall-began", STATUS_DEGRADED, episode_json(&episode),
                             "%s: a stall on %s has hit %u job%s", episode.node, episode.filesystem,
                             episode.jobs_hit, plural(episode.jobs_hit));
        return;
    }
    job_actions_note(actions, "stall-ended", STATUS_HEALTHY, episode_json(&episode),
                     "%s: a stall on %s hit %u job%s for %s: %s", episode.node, episode.filesystem,
                     episode.jobs_hit, plural(episode.jobs_hit),
                     format_rounded(episode.end_ms - episode.start_ms).text, episode.outcome);
    if (actions->episodes)
        show_episode(actions->episodes, &episode);
}

void job_actions_set_settings(struct job_actions *actions, const struct settings *settings)
{
    slurm_clear(&actions->slurm);
    settings_copy(&actions->settings, settings);
    actions->slurm = slurm_make(settings, SLURM_TIMEOUT_MS);
    actions->pause_ms = settings_duration_ms(settings, SETTING_JOBS_INTERVAL);
}

void job_actions_init(struct job_actions *actions, const struct settings *settings)
{
    *actions = (struct job_actions){.clock = &system_clock,
                                    .campaign = "",
                                    .stall_tracker = {on_episode, actions},
                                    .notes = json_array()};
    job_actions_set_settings(actions, settings);
}

void job_actions_finish(struct job_actions *actions)
{
    stall_tracker_finish(&actions->stall_tracker, actions->clock->wall_ms());
}

void job_actions_clear(struct job_actions *actions)
{
    job_actions_finish(actions);
    settings_clear(&actions->settings);
    slurm_clear(&actions->slurm);
    job_tracker_clear(&actions->job_tracker);
    json_decref(actions->owners);
    json_decref(actions->signalled);
    json_decref(actions->notes);
}

/* An idle job is reported only if it is enrolled. */
static void note_job_changes(struct job_actions *actions, const struct job_reading *job,
                             struct tracked_job *known)
{
    int64_t lasted_ms = actions->clock->uptime_ms() - known->since_ms;
    if (known->has_changed && job->advice != ADVICE_NONE) {
        AUTO_FREE char *type = xasprintf("job-%s", job_state_names[job->state]);
        job_actions_note(actions, type, STATUS_DEGRADED, job_json(job),
                         "job %s on %s is %s%s%s: %s; advice: %s", job->label, job->node,
                         job_state_names[job->state], job->filesystem[0] ? " on " : "",
                         job->filesystem, job->evidence, job_advice_names[job->advice]);
    } else if (known->has_changed && known->was_advised) {
        job_actions_note(actions, "job-recovered", STATUS_HEALTHY, job_json(job),
                         "job %s is %s again", job->label, job_state_names[job->state]);
    }
    if (job->state == JOB_UNKNOWN)
        return;
    known->was_advised = job->advice != ADVICE_NONE;
    if (job->state != JOB_STALLED && job->advice != ADVICE_WAIT)
        return;

    actions->longest_wait_ms = MAX(actions->longest_wait_ms, lasted_ms);
    if (known->reported_long ||
        lasted_ms < settings_duration_ms(&actions->settings, SETTING_JOBS_LONG_WAIT))
        return;
    known->reported_long = true;
    job_actions_note(actions, "job-long-wait", STATUS_UNHEALTHY, job_json(job),
                     "job %s on %s has been %s for %s", job->label, job->node,
                     job_state_names[job->state], format_rounded(lasted_ms).text);
}

static void requeue(struct job_actions *actions, const struct job_reading *job,
                    const struct job_entry *entry, bool dry_run)
{
    const char *avoid = job->state == JOB_STARVED ? job->node : NULL;
    struct error remark = {""};
    int rc = dry_run ? avoid != NULL : requeue_job(&actions->slurm, entry, avoid, &remark);
    json_t *detail = job_json(job);
    json_object_set_new(detail, "dry_run", json_boolean(dry_run));
    if (rc < 0) {
        job_actions_note(actions, "job-spared", STATUS_DEGRADED, detail,
                         "job %s was not requeued: %s", job->label, remark.text);
        return;
    }
    if (!dry_run)
        stall_tracker_note_requeue(&actions->stall_tracker, job->id);
    job_actions_note(actions, "action-requeue", STATUS_HEALTHY, detail, "%s the %s job %s%s%s%s%s",
                     dry_run ? "would requeue" : "requeued", job_state_names[job->state],
                     job->label, rc ? ", excluding " : "", rc ? avoid : "",
                     remark.text[0] ? "; its node is not excluded: " : "", remark.text);
}

/* Returns whether it has used up one of the sweep's requeues. */
static bool requeue_if_allowed(struct job_actions *actions, const struct job_reading *job,
                               struct tracked_job *known, const struct job_entry *entry)
{
    const char *why =
        job_why_not_requeued(&actions->settings, entry, job, actions->sees_whole_jobs);
    bool dry_run = settings_flag(&actions->settings, SETTING_DRY_RUN);
    bool requeues = !why && !(dry_run && known->reported_spared);
    if (requeues)
        requeue(actions, job, entry, dry_run);
    else if (why && !known->reported_spared && job_is_enrolled(&actions->settings, entry))
        job_actions_note(actions, "job-spared", STATUS_DEGRADED, job_json(job),
                         "job %s was not requeued: %s", job->label, why);
    known->reported_spared |= why || dry_run;
    return requeues;
}

/* The controller drops a job within minutes of its end, so we keep the job's owner. */
static void remember_owners(struct job_actions *actions, const struct job_snapshot *snapshot,
                            const struct job_list *job_list)
{
    json_t *owners = json_object();
    for (size_t i = 0; i < snapshot->orphan_count; i++) {
        json_t *known = json_object_get(actions->owners, snapshot->orphans[i].job);
        if (known)
            json_object_set(owners, snapshot->orphans[i].job, known);
    }
    for (size_t i = 0; i < job_list->count; i++)
        json_object_set_new(owners, job_list->entries[i].id,
                            json_integer(job_list->entries[i].uid));
    json_decref(actions->owners);
    actions->owners = owners;
}

/* Never a process of root: a daemon that root started inside a job keeps that job's variables. */
static bool may_kill(struct job_actions *actions, const struct orphan *orphan, json_t *answers)
{
    const json_t *owner = json_object_get(actions->owners, orphan->job);
    if (!orphan->uid || !owner || json_integer_value(owner) != orphan->uid ||
        orphan->age_ms < settings_duration_ms(&actions->settings, SETTING_JOBS_MIN_AGE))
        return false;

    struct error ignored;
    if (!json_object_get(answers, orphan->job))
        json_object_set_new(
            answers, orphan->job,
            json_boolean(requeue_job_is_over(&actions->slurm, orphan->job, &ignored) == 1));
    return json_is_true(json_object_get(answers, orphan->job));
}

/* The start time shows whether the pid has been reused. */
static bool is_still_there(const struct orphan *orphan)
{
    AUTO_FREE char *path = xasprintf("/proc/%d", orphan->pid);
    AUTO_CLOSE int directory = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct proc_stat stat;
    return proc_read_stat(directory, &stat) && stat.start_ticks == orphan->start_ticks;
}

/* Kills the processes of jobs that have ended: with SIGTERM, and at the next check with SIGKILL. */
static void end_orphans(struct job_actions *actions, const struct job_snapshot *snapshot,
                        const struct job_list *job_list)
{
    bool dry_run = settings_flag(&actions->settings, SETTING_DRY_RUN);
    json_auto_t *answers = json_object();
    json_auto_t *before = actions->signalled;
    actions->signalled = json_object();
    remember_owners(actions, snapshot, job_list);

    for (const struct orphan *orphan = snapshot->orphans;
         orphan < snapshot->orphans + snapshot->orphan_count; orphan++) {
        AUTO_FREE char *key =
            xasprintf("%d %" PRIu64 " %d", orphan->pid, orphan->start_ticks, dry_run);
        bool again = json_object_get(before, key) != NULL;
        if (!may_kill(actions, orphan, answers) || !is_still_there(orphan) ||
            (!dry_run && kill(orphan->pid, again ? SIGKILL : SIGTERM) < 0))
            continue;
        json_object_set_new(actions->signalled, key, json_true());
        if (!again)
            job_actions_note(
                actions, "action-end-orphan", STATUS_HEALTHY,
                json_pack("{ss si ss sI sb}", "job_id", orphan->job, "pid", orphan->pid, "name",
                          orphan->name, "uid", (json_int_t)orphan->uid, "dry_run", dry_run),
                "%s %s (pid %d), whose job %s is over", dry_run ? "would end" : "ended",
                orphan->name, orphan->pid, orphan->job);
    }
}

void job_actions_conclude(struct job_actions *actions, const struct job_snapshot *per_node,
                          const struct job_list *job_list)
{
    const struct settings *settings = &actions->settings;
    AUTO(job_snapshot_clear) struct job_snapshot whole = {0};
    int64_t now_ms = actions->clock->uptime_ms();
    job_tracker_join(per_node, &whole);
    job_tracker_review(&actions->job_tracker, settings, job_list, &whole, now_ms);
    stall_tracker_end_interrupted(&actions->stall_tracker, per_node, &actions->job_tracker, now_ms);
    stall_tracker_review(&actions->stall_tracker, per_node, actions->clock->wall_ms());

    int64_t requeues_left = settings_number(settings, SETTING_JOBS_MAX_REQUEUES);
    memset(actions->counts, 0, sizeof actions->counts);
    actions->starved.id[0] = '\0';
    actions->longest_wait_ms = 0;
    actions->pause_ms = settings_duration_ms(settings, SETTING_JOBS_INTERVAL);
    for (size_t i = 0; i < whole.job_count; i++) {
        const struct job_reading *job = &whole.jobs[i];
        struct tracked_job *known = &actions->job_tracker.jobs[i];
        const struct job_entry *entry = job_list_find(job_list, job->id);
        actions->counts[job->state]++;
        note_job_changes(actions, job, known);
        if (tracked_job_report_hogging(known, entry, job))
            actions->starved = *job;
        if (job->advice == ADVICE_REQUEUE && requeues_left > 0)
            requeues_left -= requeue_if_allowed(actions, job, known, entry);
        if (job->state == JOB_STARVED && job->advice == ADVICE_RECHECK)
            actions->pause_ms =
                MIN(actions->pause_ms, settings_duration_ms(settings, SETTING_JOBS_CONFIRM));
    }
    if (job_list->text && settings_flag(settings, SETTING_JOBS_END_ORPHANS))
        end_orphans(actions, per_node, job_list);
}
