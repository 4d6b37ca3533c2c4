/* SPDX-License-Identifier: Apache-2.0 */
#include "jobs/stall_tracker.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/mem.h"

static bool is_of(const struct open_stall *stall, const struct job_reading *job)
{
    return job->state == JOB_STALLED && strcmp(stall->node, job->node) == 0 &&
           strcmp(stall->filesystem, job->filesystem) == 0;
}

static void add_job(struct stall_tracker *tracker, const struct job_reading *job, int64_t now_ms)
{
    struct open_stall *stall = tracker->open;
    while (stall < tracker->open + tracker->count && !is_of(stall, job))
        stall++;
    if (stall == tracker->open + tracker->count) {
        tracker->open = xgrow(tracker->open, tracker->count, sizeof *stall);
        stall = &tracker->open[tracker->count++];
        *stall = (struct open_stall){.start_ms = now_ms, .jobs = json_object()};
        memcpy(stall->node, job->node, sizeof stall->node);
        memcpy(stall->filesystem, job->filesystem, sizeof stall->filesystem);
    }
    if (!json_object_get(stall->jobs, job->id))
        json_object_set_new(stall->jobs, job->id, json_false());
}

/* Returns NULL while it lasts. */
static const char *outcome_of(const struct open_stall *stall, const struct job_snapshot *parts)
{
    bool survivor = false;
    for (const struct job_reading *job = parts->jobs; job < parts->jobs + parts->job_count; job++) {
        bool hit = strcmp(stall->node, job->node) == 0 && json_object_get(stall->jobs, job->id);
        if (is_of(stall, job) || (hit && job->state == JOB_UNKNOWN))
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

static void report(const struct stall_tracker *tracker, const struct open_stall *stall,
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

static void end(const struct stall_tracker *tracker, struct open_stall *stall, const char *outcome,
                int64_t now_ms)
{
    report(tracker, stall, outcome, now_ms > stall->start_ms ? now_ms : stall->start_ms);
    json_decref(stall->jobs);
}

void stall_tracker_review(struct stall_tracker *tracker, const struct job_snapshot *parts,
                          int64_t now_ms)
{
    size_t known = tracker->count;
    for (size_t i = 0; i < parts->job_count; i++)
        if (parts->jobs[i].state == JOB_STALLED)
            add_job(tracker, &parts->jobs[i], now_ms);
    for (size_t i = known; i < tracker->count; i++)
        report(tracker, &tracker->open[i], "", TIME_UNKNOWN);

    size_t kept = 0;
    for (size_t i = 0; i < tracker->count; i++) {
        const char *outcome = outcome_of(&tracker->open[i], parts);
        if (outcome)
            end(tracker, &tracker->open[i], outcome, now_ms);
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
        end(tracker, &tracker->open[i], "unfinished", now_ms);
    free(STEAL(tracker->open));
    tracker->count = 0;
}
