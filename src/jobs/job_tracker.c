/* SPDX-License-Identifier: Apache-2.0 */
#include "jobs/job_tracker.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "jobs/job_states.h"
#include "stalls/episodes.h"

void job_tracker_join(const struct job_snapshot *parts, struct job_snapshot *whole)
{
    for (const struct job_reading *part = parts->jobs; part < parts->jobs + parts->job_count;
         part++) {
        struct job_reading *job = job_snapshot_find(whole, part->id);
        /* On a node that was not seen, it may be unkillable. */
        bool unkillable =
            part->unkillable ||
            (job && (job->unkillable || job->state == JOB_UNKNOWN || part->state == JOB_UNKNOWN));
        if (!job)
            *(job = job_snapshot_add(whole)) = *part;
        else if (part->state > job->state)
            *job = *part;
        else if (part->state == job->state && part->advice == ADVICE_WAIT)
            job->advice = ADVICE_WAIT;
        job->unkillable = unkillable;
    }

    whole->stalled = jobs_mostly_are(whole, JOB_STALLED);
    if (whole->stalled)
        jobs_advise_wait(whole, JOB_STALLED);
}

static bool matches(const struct settings *settings, enum setting_id id, const char *text)
{
    const json_t *patterns = settings_value(settings, &settings_table[id]);
    for (size_t i = 0; i < json_array_size(patterns); i++)
        if (fnmatch(json_string_value(json_array_get(patterns, i)), text, 0) == 0)
            return true;
    return false;
}

bool job_is_enrolled(const struct settings *settings, const struct job_entry *entry)
{
    return entry && (matches(settings, SETTING_JOBS_NAMES, entry->name) ||
                     matches(settings, SETTING_JOBS_USERS, entry->user) ||
                     matches(settings, SETTING_JOBS_PARTITIONS, entry->partition) ||
                     matches(settings, SETTING_JOBS_COMMENTS, entry->comment));
}

const char *job_why_not_requeued(const struct settings *settings, const struct job_entry *entry,
                                 const struct job_reading *job, bool whole)
{
    if (!job_is_enrolled(settings, entry))
        return entry ? "it is not enrolled" : "the controller has not listed it";
    if (!job_entry_is_running(entry) || !entry->may_requeue || strchr(entry->label, '+'))
        return "Slurm cannot requeue it alone";
    if (entry->age_ms < settings_duration_ms(settings, SETTING_JOBS_MIN_AGE))
        return "it is younger than jobs.min_age";
    if ((int64_t)entry->restarts >= settings_number(settings, SETTING_JOBS_MAX_RESTARTS))
        return "it has reached jobs.max_restarts";
    if (job->unkillable)
        return "it may be unkillable, and Slurm would then drain the node";
    if (!whole && entry->node_count > 1 &&
        (job->state == JOB_IDLE || strcmp(entry->batch_host, job->node) != 0))
        return "its other nodes cannot be seen from here";
    return NULL;
}

/* A tenant could starve one job with another, or starve its own job with a process that hides which
 * job it belongs to. Neither must count against the node. */
bool tracked_job_report_hogging(struct tracked_job *known, const struct job_entry *entry,
                                const struct job_reading *job)
{
    const struct cpu_hog *top = job->cpu_hogs;
    if (known->reported_hogging || job->state != JOB_STARVED || job->advice != ADVICE_REQUEUE ||
        !job->hog_count || top->job[0] ||
        (entry && top->uid == job->uid && top->age_ms <= entry->age_ms))
        return false;
    known->reported_hogging = true;
    return true;
}

/* A requeued job keeps its id, and ids are reused. Without the controller, a later run shows by its
 * later processes. */
static bool is_same_run(const struct tracked_job *known, const struct job_reading *job,
                        const struct job_entry *entry)
{
    if (strcmp(known->id, job->id) != 0)
        return false;
    if (entry && known->started[0])
        return strcmp(known->started, entry->started) == 0;
    return !known->start_ticks || job->start_ticks <= known->start_ticks;
}

static struct tracked_job find_or_start(const struct job_tracker *tracker,
                                        const struct job_reading *job,
                                        const struct job_entry *entry)
{
    struct tracked_job known = {.state = JOB_RUNNING};
    for (size_t i = 0; i < tracker->count; i++)
        if (is_same_run(&tracker->jobs[i], job, entry))
            known = tracker->jobs[i];
    memcpy(known.id, job->id, sizeof known.id);
    known.start_ticks = job->start_ticks ?: known.start_ticks;
    if (entry)
        text_copy(known.started, sizeof known.started, span_of(entry->started));
    return known;
}

int64_t job_tracker_gap_max_ms(const struct settings *settings)
{
    return 2 * settings_duration_ms(settings, SETTING_JOBS_INTERVAL) + MINUTE_MS;
}

/* A job that could not be read keeps its state. A long gap between readings restarts its timer. */
static void update_job(struct tracked_job *known, const struct settings *settings,
                       struct job_reading *job, int64_t now_ms)
{
    int64_t interval_ms = settings_duration_ms(settings, SETTING_JOBS_INTERVAL);
    int64_t needed_ms = job->state == JOB_STARVED
                            ? settings_duration_ms(settings, SETTING_JOBS_CONFIRM)
                            : interval_ms * settings_number(settings, SETTING_JOBS_CYCLES);
    known->has_changed = false;
    if (job->state == JOB_UNKNOWN)
        return;

    bool changed = job->state != known->state;
    if (changed || job->advice == ADVICE_WAIT || known->advice == ADVICE_WAIT ||
        now_ms - known->seen_ms > job_tracker_gap_max_ms(settings))
        known->timer_start_ms = now_ms;
    if (changed) {
        known->since_ms = now_ms;
        known->reported_long = known->reported_spared = false;
    }
    if (job->advice == ADVICE_RECHECK && now_ms - known->timer_start_ms >= needed_ms)
        job->advice = ADVICE_REQUEUE;
    known->has_changed = changed || job->advice != known->advice;
    known->state = job->state;
    known->advice = job->advice;
    known->seen_ms = now_ms;
}

void job_tracker_review(struct job_tracker *tracker, const struct settings *settings,
                        const struct job_list *job_list, struct job_snapshot *snapshot,
                        int64_t now_ms)
{
    struct job_tracker next = {xcalloc(snapshot->job_count + 1, sizeof *next.jobs),
                               snapshot->job_count};
    bool idle_together = jobs_mostly_are(snapshot, JOB_IDLE);

    for (size_t i = 0; i < snapshot->job_count; i++) {
        struct job_reading *job = &snapshot->jobs[i];
        const struct job_entry *entry = job_list_find(job_list, job->id);
        if (job->state == JOB_IDLE && job->advice != ADVICE_WAIT &&
            job_is_enrolled(settings, entry))
            job->advice = idle_together ? ADVICE_WAIT : ADVICE_RECHECK;
        next.jobs[i] = find_or_start(tracker, job, entry);
        update_job(&next.jobs[i], settings, job, now_ms);
    }
    job_tracker_clear(tracker);
    *tracker = next;
}

void job_tracker_clear(struct job_tracker *tracker)
{
    free(tracker->jobs);
    *tracker = (struct job_tracker){0};
}

static bool is_in_stall(const struct open_stall *stall, const struct job_reading *job)
{
    return job->state == JOB_STALLED && strcmp(stall->node, job->node) == 0 &&
           strcmp(stall->filesystem, job->filesystem) == 0;
}

static void add_stalled_job(struct stall_tracker *tracker, const struct job_reading *job,
                            int64_t now_ms)
{
    struct open_stall *stall = tracker->open;
    while (stall < tracker->open + tracker->count && !is_in_stall(stall, job))
        stall++;
    if (stall == tracker->open + tracker->count) {
        tracker->open = xgrow(tracker->open, tracker->count, sizeof *stall);
        stall = &tracker->open[tracker->count++];
        *stall = (struct open_stall){.start_ms = now_ms, .jobs = json_object()};
        memcpy(stall->node, job->node, sizeof stall->node);
        memcpy(stall->filesystem, job->filesystem, sizeof stall->filesystem);
    }
    stall->seen_ms = now_ms;
    stall->away_ms = 0;
    if (!json_object_get(stall->jobs, job->id))
        json_object_set_new(stall->jobs, job->id, json_false());
}

/* Returns NULL while it lasts. */
static const char *outcome_of(const struct open_stall *stall, const struct job_snapshot *parts)
{
    bool survivor = false;
    for (const struct job_reading *job = parts->jobs; job < parts->jobs + parts->job_count; job++) {
        bool hit = strcmp(stall->node, job->node) == 0 && json_object_get(stall->jobs, job->id);
        if (is_in_stall(stall, job) || (hit && job->state == JOB_UNKNOWN))
            return NULL;
        survivor |= hit;
    }

    const char *id;
    const json_t *requeued;
    json_object_foreach (stall->jobs, id, requeued)
        if (json_is_true(requeued))
            return "requeued";
    return survivor ? "recovered" : "jobs-ended";
}

static void report_stall(const struct stall_tracker *tracker, const struct open_stall *stall,
                         const char *outcome, int64_t end_ms)
{
    struct episode episode = {
        .node = stall->node,
        .filesystem = stall->filesystem[0] ? stall->filesystem : "unknown",
        .cluster = "",
        .campaign = "",
        .outcome = outcome,
        .start_ms = stall->start_ms,
        .end_ms = end_ms,
        .jobs_hit = (uint32_t)json_object_size(stall->jobs),
    };
    tracker->report(tracker->context, &episode);
}

static void end_stall(const struct stall_tracker *tracker, struct open_stall *stall,
                      const char *outcome, int64_t now_ms)
{
    int64_t end_ms = MAX(now_ms - stall->away_ms, stall->seen_ms);
    report_stall(tracker, stall, outcome, MAX(end_ms, stall->start_ms));
    json_decref(stall->jobs);
}

static bool was_interrupted(const struct open_stall *stall, const struct job_snapshot *parts,
                            const struct job_tracker *jobs, int64_t uptime_ms)
{
    if (stall->away_ms > OPEN_STALL_MAX_MS)
        return true;
    for (const struct tracked_job *job = jobs->jobs; job < jobs->jobs + jobs->count; job++)
        if (job->state == JOB_STALLED && job->since_ms < uptime_ms &&
            json_object_get(stall->jobs, job->id))
            return false;
    for (size_t i = 0; i < parts->job_count; i++)
        if (is_in_stall(stall, &parts->jobs[i]))
            return true;
    return false;
}

void stall_tracker_end_interrupted(struct stall_tracker *tracker, const struct job_snapshot *parts,
                                   const struct job_tracker *jobs, int64_t uptime_ms)
{
    size_t kept = 0;
    for (size_t i = 0; i < tracker->count; i++) {
        struct open_stall *stall = &tracker->open[i];
        if (stall->away_ms && was_interrupted(stall, parts, jobs, uptime_ms))
            end_stall(tracker, stall, "unfinished", TIME_UNKNOWN);
        else
            tracker->open[kept++] = *stall;
    }
    tracker->count = kept;
}

void stall_tracker_review(struct stall_tracker *tracker, const struct job_snapshot *parts,
                          int64_t now_ms)
{
    size_t known = tracker->count;
    for (size_t i = 0; i < parts->job_count; i++)
        if (parts->jobs[i].state == JOB_STALLED)
            add_stalled_job(tracker, &parts->jobs[i], now_ms);
    for (size_t i = known; i < tracker->count; i++)
        report_stall(tracker, &tracker->open[i], "", TIME_UNKNOWN);

    size_t kept = 0;
    for (size_t i = 0; i < tracker->count; i++) {
        const char *outcome = outcome_of(&tracker->open[i], parts);
        if (outcome)
            end_stall(tracker, &tracker->open[i], outcome, now_ms);
        else
            tracker->open[kept++] = tracker->open[i];
    }
    tracker->count = kept;
}

void stall_tracker_note_requeue(struct stall_tracker *tracker, const char *id)
{
    for (size_t i = 0; i < tracker->count; i++)
        if (json_object_get(tracker->open[i].jobs, id))
            json_object_set_new(tracker->open[i].jobs, id, json_true());
}

void stall_tracker_finish(struct stall_tracker *tracker, int64_t now_ms)
{
    for (size_t i = 0; i < tracker->count; i++)
        end_stall(tracker, &tracker->open[i], "unfinished", now_ms);
    free(STEAL(tracker->open));
    tracker->count = 0;
}
