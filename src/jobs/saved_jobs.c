/* SPDX-License-Identifier: Apache-2.0 */
#include "jobs/saved_jobs.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/codec.h"
#include "base/json_path.h"

/* No sum of a few such times overflows. */
#define TIME_MAX_MS (INT64_MAX / 8)

enum {
    ITEMS_MAX = SAMPLE_PROCESSES_MAX
};

static void code_job(const struct codec *codec, struct tracked_job *job)
{
    CODE_TEXT("id", job->id);
    CODE_TEXT("started", job->started);
    CODE_NUMBER("start_ticks", job->start_ticks, INT64_MAX);
    CODE_NAME("state", job->state, job_state_names);
    CODE_NAME("advice", job->advice, job_advice_names);
    CODE_NUMBER("since_ms", job->since_ms, TIME_MAX_MS);
    CODE_NUMBER("timer_start_ms", job->timer_start_ms, TIME_MAX_MS);
    CODE_NUMBER("seen_ms", job->seen_ms, TIME_MAX_MS);
    CODE_FLAG("was_advised", job->was_advised);
    CODE_FLAG("reported_long", job->reported_long);
    CODE_FLAG("reported_spared", job->reported_spared);
    CODE_FLAG("reported_hogging", job->reported_hogging);
}

/* It is copied in both directions, because the check's thread changes it. */
static void code_object(const struct codec *codec, const char *key, json_t **object)
{
    const json_t *saved = json_object_get(codec->object, key);
    if (codec->loading)
        *object = json_is_object(saved) ? json_deep_copy(saved) : json_object();
    else if (json_object_size(*object))
        json_object_set_new(codec->object, key, json_deep_copy(*object));
}

static void code_stall(const struct codec *codec, struct open_stall *stall)
{
    CODE_TEXT("node", stall->node);
    CODE_TEXT("filesystem", stall->filesystem);
    CODE_NUMBER("start_ms", stall->start_ms, TIME_MAX_MS);
    CODE_NUMBER("seen_ms", stall->seen_ms, TIME_MAX_MS);
    CODE_NUMBER("away_ms", stall->away_ms, TIME_MAX_MS);
    code_object(codec, "jobs", &stall->jobs);
}

void saved_jobs_note_running(json_t *saved, int64_t now_ms)
{
    json_object_set_new(saved, "running_ms", json_integer(now_ms));
}

void saved_jobs_write(json_t *saved, const struct job_actions *actions, const char *boot_id,
                      int64_t due_ms)
{
    const char *damaged = NULL;
    const struct codec codec = {saved, false, &damaged};
    json_object_clear(saved);
    json_object_set_new(saved, "boot_id", json_string(boot_id));
    codec_number(&codec, "due_ms", due_ms, TIME_MAX_MS);
    saved_jobs_note_running(saved, actions->clock->uptime_ms());

    for (size_t i = 0, count = 0; i < actions->job_tracker.count && count < ITEMS_MAX; i++) {
        struct tracked_job job = actions->job_tracker.jobs[i];
        if (job.state == JOB_RUNNING && !job.reported_hogging)
            continue;
        struct codec item = codec_item(&codec, "jobs", count++);
        code_job(&item, &job);
    }
    for (size_t i = 0; i < MIN(actions->stall_tracker.count, ITEMS_MAX); i++) {
        struct open_stall stall = actions->stall_tracker.open[i];
        struct codec item = codec_item(&codec, "stalls", i);
        code_stall(&item, &stall);
    }
    code_object(&codec, "owners", &(json_t *){actions->owners});
    code_object(&codec, "signalled", &(json_t *){actions->signalled});
}

static void read_jobs(const struct codec *codec, struct job_actions *actions, int64_t away_ms)
{
    struct job_tracker *tracker = &actions->job_tracker;
    bool was_long = away_ms > job_tracker_gap_max_ms(&actions->settings);
    job_tracker_clear(tracker);
    size_t count = codec_count(codec, "jobs", 0, ITEMS_MAX);
    tracker->jobs = xcalloc(count + 1, sizeof *tracker->jobs);
    for (size_t i = 0; i < count; i++) {
        const char *damaged = NULL;
        struct tracked_job job = {0};
        code_job(&(struct codec){codec_item(codec, "jobs", i).object, true, &damaged}, &job);
        job.since_ms += away_ms;
        job.timer_start_ms += away_ms;
        job.seen_ms += was_long ? 0 : away_ms;
        if (!damaged)
            tracker->jobs[tracker->count++] = job;
    }
}

static void read_stalls(const struct codec *codec, struct stall_tracker *tracker, int64_t away_ms)
{
    for (size_t i = 0, count = codec_count(codec, "stalls", 0, ITEMS_MAX); i < count; i++) {
        const char *damaged = NULL;
        struct open_stall stall = {0};
        code_stall(&(struct codec){codec_item(codec, "stalls", i).object, true, &damaged}, &stall);
        stall.away_ms += away_ms;
        if (damaged || stall.start_ms == TIME_UNKNOWN) {
            json_decref(stall.jobs);
            continue;
        }
        tracker->open = xgrow(tracker->open, tracker->count, sizeof stall);
        tracker->open[tracker->count++] = stall;
    }
}

int64_t saved_jobs_read(json_t *saved, struct job_actions *actions, const char *boot_id)
{
    const char *damaged = NULL;
    const struct codec codec = {saved, true, &damaged};
    int64_t away_ms =
        actions->clock->uptime_ms() - codec_number(&codec, "running_ms", 0, TIME_MAX_MS);
    int64_t due_ms = codec_number(&codec, "due_ms", 0, TIME_MAX_MS);
    read_stalls(&codec, &actions->stall_tracker, MAX(away_ms, 0));
    if (damaged || away_ms < 0 || !json_path_equals(saved, "boot_id", boot_id)) {
        stall_tracker_finish(&actions->stall_tracker, TIME_UNKNOWN);
        return 0;
    }

    read_jobs(&codec, actions, away_ms);
    json_decref(actions->owners);
    json_decref(actions->signalled);
    code_object(&codec, "owners", &actions->owners);
    code_object(&codec, "signalled", &actions->signalled);
    return due_ms ? due_ms + away_ms : 0;
}
