/* SPDX-License-Identifier: Apache-2.0 */
#include "jobs/job_actions.h"

#include <stdarg.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "jobs/orphans.h"
#include "jobs/show_jobs.h"
#include "slurm/requeue.h"
#include "stalls/show_episodes.h"

void rounds_note(struct rounds *rounds, const char *type, enum status level, json_t *detail,
                 const char *format, ...)
{
    struct error message;
    FORMAT_INTO(message.text, format);
    json_array_append_new(rounds->notes,
                          json_pack("{ss si ss so}", "type", type, "level", level, "message",
                                    error_printable(&message).text, "detail", detail));
}

static struct time_text roughly(int64_t ms)
{
    return duration_format(ms - ms % (ms > 10 * MINUTE_MS ? MINUTE_MS : SECOND_MS));
}

static void on_episode(void *context, const struct episode *told)
{
    struct rounds *rounds = context;
    struct episode episode = *told;
    episode.cluster = settings_text(&rounds->settings, SETTING_CLUSTER);
    episode.campaign = rounds->campaign;
    if (episode.end_ms == TIME_UNKNOWN) {
        if (!rounds->sees_whole_jobs) /* it is for the fleet, which the doctor does not tell */
            rounds_note(rounds, "stall-began", STATUS_DEGRADED, episode_json(&episode),
                        "%s: a stall on %s has hit %u job%s", episode.node, episode.filesystem,
                        episode.jobs_hit, plural(episode.jobs_hit));
        return;
    }
    rounds_note(rounds, "stall-ended", STATUS_HEALTHY, episode_json(&episode),
                "%s: a stall on %s hit %u job%s for %s: %s", episode.node, episode.filesystem,
                episode.jobs_hit, plural(episode.jobs_hit),
                roughly(episode.end_ms - episode.start_ms).text, episode.outcome);
    if (rounds->episodes)
        show_episode(rounds->episodes, &episode);
}

void rounds_set_settings(struct rounds *rounds, const struct settings *settings)
{
    slurm_clear(&rounds->slurm);
    settings_copy(&rounds->settings, settings);
    rounds->slurm = slurm_make(settings, SLURM_TIMEOUT_MS);
    rounds->pause_ms = settings_duration_ms(settings, SETTING_JOBS_INTERVAL);
}

void rounds_init(struct rounds *rounds, const struct settings *settings)
{
    *rounds =
        (struct rounds){.campaign = "", .spells = {on_episode, rounds}, .notes = json_array()};
    rounds_set_settings(rounds, settings);
}

void rounds_finish(struct rounds *rounds)
{
    spells_finish(&rounds->spells, clock_wall_ms());
}

void rounds_clear(struct rounds *rounds)
{
    rounds_finish(rounds);
    settings_clear(&rounds->settings);
    slurm_clear(&rounds->slurm);
    casebook_clear(&rounds->book);
    json_decref(rounds->owners);
    json_decref(rounds->signalled);
    json_decref(rounds->notes);
}

/* An idle job is nobody's business unless it is enrolled. */
static void tell_news(struct rounds *rounds, const struct job_look *job, struct job_case *known)
{
    int64_t lasted_ms = clock_uptime_ms() - known->since_ms;
    if (known->is_news && job->advice != ADVICE_NONE) {
        AUTO_FREE char *type = xasprintf("job-%s", job_state_names[job->state]);
        rounds_note(rounds, type, STATUS_DEGRADED, job_json(job),
                    "job %s on %s is %s%s%s: %s; advice: %s", job->label, job->node,
                    job_state_names[job->state], job->filesystem[0] ? " on " : "", job->filesystem,
                    job->evidence, job_advice_names[job->advice]);
    } else if (known->is_news && known->was_advised) {
        rounds_note(rounds, "job-recovered", STATUS_HEALTHY, job_json(job), "job %s is %s again",
                    job->label, job_state_names[job->state]);
    }
    if (job->state == JOB_UNKNOWN)
        return;
    known->was_advised = job->advice != ADVICE_NONE;
    if (job->state != JOB_STALLED && job->advice != ADVICE_WAIT)
        return;

    rounds->longest_wait_ms = MAX(rounds->longest_wait_ms, lasted_ms);
    if (known->told_long ||
        lasted_ms < settings_duration_ms(&rounds->settings, SETTING_JOBS_LONG_WAIT))
        return;
    known->told_long = true;
    rounds_note(rounds, "job-long-wait", STATUS_UNHEALTHY, job_json(job),
                "job %s on %s has been %s for %s", job->label, job->node,
                job_state_names[job->state], roughly(lasted_ms).text);
}

static void requeue(struct rounds *rounds, const struct job_look *job,
                    const struct job_entry *entry, bool dry_run)
{
    const char *avoid = job->state == JOB_STARVED ? job->node : NULL;
    struct error remark = {""};
    int rc = dry_run ? avoid != NULL : requeue_job(&rounds->slurm, entry, avoid, &remark);
    json_t *detail = job_json(job);
    json_object_set_new(detail, "dry_run", json_boolean(dry_run));
    if (rc < 0) {
        rounds_note(rounds, "job-spared", STATUS_DEGRADED, detail, "job %s was not requeued: %s",
                    job->label, remark.text);
        return;
    }
    if (!dry_run)
        spells_note_requeue(&rounds->spells, job->id);
    rounds_note(rounds, "action-requeue", STATUS_HEALTHY, detail, "%s the %s job %s%s%s%s%s",
                dry_run ? "would requeue" : "requeued", job_state_names[job->state], job->label,
                rc ? ", excluding " : "", rc ? avoid : "",
                remark.text[0] ? "; its node is not excluded: " : "", remark.text);
}

/* Returns whether it has used up one of the sweep's requeues. */
static bool act(struct rounds *rounds, const struct job_look *job, struct job_case *known,
                const struct job_entry *entry)
{
    const char *why = job_why_spared(&rounds->settings, entry, job, rounds->sees_whole_jobs);
    bool dry_run = settings_flag(&rounds->settings, SETTING_DRY_RUN);
    bool requeues = !why && !(dry_run && known->told_spared);
    if (requeues)
        requeue(rounds, job, entry, dry_run);
    else if (why && !known->told_spared && job_is_enrolled(&rounds->settings, entry))
        rounds_note(rounds, "job-spared", STATUS_DEGRADED, job_json(job),
                    "job %s was not requeued: %s", job->label, why);
    known->told_spared |= why || dry_run;
    return requeues;
}

void rounds_conclude(struct rounds *rounds, const struct sweep *parts, const struct roster *roster)
{
    const struct settings *settings = &rounds->settings;
    AUTO(sweep_clear) struct sweep whole = {0};
    spells_review(&rounds->spells, parts, clock_wall_ms());
    casebook_join(parts, &whole);
    casebook_review(&rounds->book, settings, roster, &whole, clock_uptime_ms());

    int64_t requeues_left = settings_number(settings, SETTING_JOBS_MAX_REQUEUES);
    memset(rounds->counts, 0, sizeof rounds->counts);
    rounds->offence.text[0] = '\0';
    rounds->longest_wait_ms = 0;
    rounds->pause_ms = settings_duration_ms(settings, SETTING_JOBS_INTERVAL);
    for (size_t i = 0; i < whole.job_count; i++) {
        const struct job_look *job = &whole.jobs[i];
        struct job_case *known = &rounds->book.cases[i];
        const struct job_entry *entry = roster_find(roster, job->id);
        rounds->counts[job->state]++;
        tell_news(rounds, job, known);
        if (job_case_take_offence(known, entry, job))
            error_write(&rounds->offence, "job %s: %s", job->label, job->evidence);
        if (job->advice == ADVICE_REQUEUE && requeues_left > 0)
            requeues_left -= act(rounds, job, known, entry);
        if (job->state == JOB_STARVED && job->advice == ADVICE_RECHECK)
            rounds->pause_ms =
                MIN(rounds->pause_ms, settings_duration_ms(settings, SETTING_JOBS_CONFIRM));
    }
    if (roster->text && settings_flag(settings, SETTING_JOBS_END_ORPHANS))
        orphans_end(rounds, parts, roster);
}
