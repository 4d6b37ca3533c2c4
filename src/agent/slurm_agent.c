/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/slurm_agent.h"

#include <math.h>
#include <stdlib.h>

#include "base/json_path.h"
#include "base/random.h"
#include "base/task.h"
#include "base/text.h"
#include "base/timer.h"
#include "jobs/job_actions.h"
#include "jobs/job_check.h"
#include "judge/lifecycle.h"
#include "slurm/reason.h"

/* All of it is the thread's while a sweep is under way. */
struct sweeper {
    struct rounds rounds;
    struct examiner examiner;
    int rc;
    struct error err;
    char stall[EVIDENCE_SIZE]; /* empty unless the node is stalled */
};

struct batch {
    struct keeper *keeper;
    struct prober *prober;
    void (*changed)(void *context);
    void *context;
    struct event *nudge;
    bool stopped;

    struct drainer drainer;
    struct task *draining;
    struct drain_errand errand;

    struct task *sweeping;
    struct sweeper sweeper;
    int64_t sweep_ms;
    double stalled_jobs, starved_jobs, wait_seconds;
};

static void on_nudge(int fd UNUSED, short what UNUSED, void *argument)
{
    const struct batch *batch = argument;
    batch->changed(batch->context);
}

static void on_errand_done(void *context, bool ended UNUSED)
{
    struct batch *batch = context;
    drainer_take(&batch->drainer, &batch->errand);
    drain_errand_clear(&batch->errand);
    if (batch->drainer.has_adopted)
        prober_judge_again(batch->prober);
    batch->drainer.has_adopted = false;
    batch->changed(batch->context);
}

static void sweep(void *argument)
{
    struct sweeper *sweeper = argument;
    AUTO(sweep_clear) struct sweep jobs = {0};
    AUTO(roster_clear) struct roster roster = {0};
    int64_t window_ms = settings_duration_ms(&sweeper->rounds.settings, SETTING_JOBS_WINDOW);
    sweeper->rc = examine_jobs(&sweeper->examiner, window_ms, &jobs, &roster, &sweeper->err);
    if (sweeper->rc == 0 || roster.text)
        rounds_conclude(&sweeper->rounds, &jobs, &roster);

    sweeper->stall[0] = '\0';
    for (const struct job_look *job = jobs.jobs; jobs.stalled && job < jobs.jobs + jobs.job_count;
         job++)
        if (job->advice == ADVICE_WAIT)
            text_format(sweeper->stall, sizeof sweeper->stall, "%s%sjob %s: %s", job->filesystem,
                        job->filesystem[0] ? ": " : "", job->label, job->evidence);
}

static void announce_notes(struct batch *batch)
{
    json_t *notes = batch->sweeper.rounds.notes;
    for (size_t i = 0; i < json_array_size(notes); i++) {
        const json_t *note = json_array_get(notes, i);
        keeper_announce(batch->keeper, tree_text(note, "type"),
                        (enum status)json_integer_value(tree_at(note, "level")),
                        tree_text(note, "message"), json_deep_copy(tree_at(note, "detail")));
    }
    json_array_clear(notes);
}

static void on_swept(void *context, bool ended UNUSED)
{
    struct batch *batch = context;
    const struct sweeper *sweeper = &batch->sweeper;
    const struct rounds *rounds = &sweeper->rounds;
    bool failed = sweeper->rc < 0;

    announce_notes(batch);
    keeper_cover(batch->keeper, SOURCE_JOBS, failed ? COVERAGE_BLIND : COVERAGE_OK,
                 failed ? sweeper->err.text : "");
    if (!failed)
        keeper_set_rule(batch->keeper, &rules[RULE_FS_STALL],
                        sweeper->stall[0] ? sweeper->stall : NULL);
    if (!failed && rounds->offence.text[0])
        keeper_report_rule(batch->keeper, &rules[RULE_STARVES_JOBS], rounds->offence.text);

    batch->stalled_jobs = failed ? NAN : (double)rounds->counts[JOB_STALLED];
    batch->starved_jobs = failed ? NAN : (double)rounds->counts[JOB_STARVED];
    batch->wait_seconds = failed ? NAN : (double)rounds->longest_wait_ms / SECOND_MS;
    batch->sweep_ms = clock_uptime_ms() + rounds->pause_ms;
    batch->changed(batch->context);
}

static void start_sweep(struct batch *batch)
{
    struct sweeper *sweeper = &batch->sweeper;
    rounds_set_settings(&sweeper->rounds, &batch->keeper->site->settings);
    sweeper->examiner.scout.settings = &sweeper->rounds.settings;
    sweeper->examiner.slurm = &sweeper->rounds.slurm;
    sweeper->examiner.node = slurm_node_name(&sweeper->rounds.settings);
    sweeper->examiner.may_use_gpus = !lifecycle_lets_go(batch->keeper->state);
    sweeper->examiner.may_probe_mounts = true;
    task_start(batch->sweeping, sweep, sweeper);
}

void batch_review(struct batch *batch)
{
    if (!batch || batch->stopped)
        return;
    int64_t now_ms = clock_uptime_ms();
    if (!task_is_busy(batch->draining)) {
        drainer_next(&batch->drainer, &batch->errand);
        if (batch->errand.kind)
            task_start(batch->draining, drain_errand_run, &batch->errand);
        else if (drainer_due_ms(&batch->drainer) - now_ms < SECOND_MS)
            timer_set(batch->nudge, drainer_due_ms(&batch->drainer) - now_ms);
    }
    if (site_flag(batch->keeper->site, SETTING_SLURM_ENABLED) && now_ms >= batch->sweep_ms &&
        !task_is_busy(batch->sweeping))
        start_sweep(batch);
    if (json_array_size(batch->keeper->news))
        timer_set(batch->nudge, 0);
}

/* The first sweep is at a random time, so that a cluster's agents do not all ask the controller at
 * once. */
void batch_take_up(struct batch *batch, bool new_state)
{
    if (!batch)
        return;
    int64_t interval_ms =
        settings_duration_ms(&batch->keeper->site->settings, SETTING_JOBS_INTERVAL);
    batch->sweep_ms = clock_uptime_ms() + (int64_t)(random_number() % (uint64_t)interval_ms);
    drainer_take_up(&batch->drainer, new_state);
}

struct batch *batch_new(struct prober *prober, void (*changed)(void *context), void *context)
{
    struct batch *batch = xcalloc(1, sizeof *batch);
    batch->keeper = prober->keeper;
    batch->prober = prober;
    batch->changed = changed;
    batch->context = context;
    batch->nudge = xcheck(evtimer_new(prober->base, on_nudge, batch));
    batch->draining = task_new(prober->base, on_errand_done, batch);
    batch->sweeping = task_new(prober->base, on_swept, batch);
    batch->stalled_jobs = batch->starved_jobs = batch->wait_seconds = NAN;
    drainer_init(&batch->drainer, batch->keeper, SLURM_TIMEOUT_MS);
    rounds_init(&batch->sweeper.rounds, &batch->keeper->site->settings);
    return batch;
}

void batch_stop(struct batch *batch)
{
    if (!batch)
        return;
    batch->stopped = true;
    if (task_is_busy(batch->sweeping))
        return;
    rounds_finish(&batch->sweeper.rounds);
    announce_notes(batch);
}

void batch_free(struct batch *batch)
{
    if (!batch)
        return;
    task_free(batch->draining);
    task_free(batch->sweeping);
    drain_errand_clear(&batch->errand);
    drainer_clear(&batch->drainer);
    rounds_clear(&batch->sweeper.rounds);
    event_free(batch->nudge);
    free(batch);
}

void batch_give_figures(const struct batch *batch, double figures[FIGURE_COUNT])
{
    bool seen = batch && batch->drainer.viewed_ms;
    figures[FIGURE_DRAINED] = seen ? (double)reason_is_ours(batch->drainer.view.reason) : NAN;
    figures[FIGURE_JOBS_STALLED] = batch ? batch->stalled_jobs : NAN;
    figures[FIGURE_JOBS_STARVED] = batch ? batch->starved_jobs : NAN;
    figures[FIGURE_JOB_WAIT] = batch ? batch->wait_seconds : NAN;
    if (batch)
        figures[FIGURE_BUDGET_EXCEEDED] =
            batch->drainer.gate.exceeded || figures[FIGURE_BUDGET_EXCEEDED] == 1;
}

struct drainer *batch_drainer(struct batch *batch)
{
    return &batch->drainer;
}
