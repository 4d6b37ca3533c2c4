/* SPDX-License-Identifier: Apache-2.0 */
#include "jobs/stall_tracker.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/mem.h"

static bool is_of(const struct spell *spell, const struct job_look *job)
{
    return job->state == JOB_STALLED && strcmp(spell->node, job->node) == 0 &&
           strcmp(spell->filesystem, job->filesystem) == 0;
}

static void add_job(struct spells *spells, const struct job_look *job, int64_t now_ms)
{
    struct spell *spell = spells->open;
    while (spell < spells->open + spells->count && !is_of(spell, job))
        spell++;
    if (spell == spells->open + spells->count) {
        spells->open = xgrow(spells->open, spells->count, sizeof *spell);
        spell = &spells->open[spells->count++];
        *spell = (struct spell){.start_ms = now_ms, .jobs = json_object()};
        memcpy(spell->node, job->node, sizeof spell->node);
        memcpy(spell->filesystem, job->filesystem, sizeof spell->filesystem);
    }
    if (!json_object_get(spell->jobs, job->id))
        json_object_set_new(spell->jobs, job->id, json_false());
}

/* Returns NULL while it lasts. */
static const char *outcome_of(const struct spell *spell, const struct sweep *parts)
{
    bool survivor = false;
    for (const struct job_look *job = parts->jobs; job < parts->jobs + parts->job_count; job++) {
        bool hit = strcmp(spell->node, job->node) == 0 && json_object_get(spell->jobs, job->id);
        if (is_of(spell, job) || (hit && job->state == JOB_UNKNOWN))
            return NULL;
        survivor |= hit;
    }

    const char *id;
    const json_t *requeued;
    json_object_foreach (spell->jobs, id, requeued)
        if (json_is_true(requeued))
            return "requeued";
    return survivor ? "recovered" : "jobs-ended";
}

static void tell(const struct spells *spells, const struct spell *spell, const char *outcome,
                 int64_t end_ms)
{
    struct episode episode = {
        .node = spell->node,
        .filesystem = spell->filesystem[0] ? spell->filesystem : "unknown",
        .cluster = "",
        .campaign = "",
        .outcome = outcome,
        .start_ms = spell->start_ms,
        .end_ms = end_ms,
        .jobs_hit = (uint32_t)json_object_size(spell->jobs),
    };
    spells->tell(spells->context, &episode);
}

static void end(const struct spells *spells, struct spell *spell, const char *outcome,
                int64_t now_ms)
{
    tell(spells, spell, outcome, now_ms > spell->start_ms ? now_ms : spell->start_ms);
    json_decref(spell->jobs);
}

void spells_review(struct spells *spells, const struct sweep *parts, int64_t now_ms)
{
    size_t known = spells->count;
    for (size_t i = 0; i < parts->job_count; i++)
        if (parts->jobs[i].state == JOB_STALLED)
            add_job(spells, &parts->jobs[i], now_ms);
    for (size_t i = known; i < spells->count; i++)
        tell(spells, &spells->open[i], "", TIME_UNKNOWN);

    size_t kept = 0;
    for (size_t i = 0; i < spells->count; i++) {
        const char *outcome = outcome_of(&spells->open[i], parts);
        if (outcome)
            end(spells, &spells->open[i], outcome, now_ms);
        else
            spells->open[kept++] = spells->open[i];
    }
    spells->count = kept;
}

void spells_note_requeue(struct spells *spells, const char *id)
{
    for (size_t i = 0; i < spells->count; i++)
        if (json_object_get(spells->open[i].jobs, id))
            json_object_set_new(spells->open[i].jobs, id, json_true());
}

void spells_finish(struct spells *spells, int64_t now_ms)
{
    for (size_t i = 0; i < spells->count; i++)
        end(spells, &spells->open[i], "unfinished", now_ms);
    free(STEAL(spells->open));
    spells->count = 0;
}
