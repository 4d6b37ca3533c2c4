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
    struct job_actions job_actions;
    struct job_checker job_checker;
    int rc;
    struct error err;
    char stall[EVIDENCE_SIZE]; /* empty unless the node is stalled */
};

struct slurm_agent {
    struct monitor *monitor;
    struct prober *prober;
    void (*changed)(void *context);
    void *context;
    struct event *nudge;
    bool stopped;

    struct drainer drainer;
    struct task *draining;
    struct drain_request request;

    struct task *sweeping;
    struct sweeper sweeper;
    int64_t sweep_ms;
    double stalled_jobs, starved_jobs, wait_seconds;
};

static void on_nudge(int fd UNUSED, short what UNUSED, void *argument)
{
    const struct slurm_agent *slurm_agent = argument;
    slurm_agent->changed(slurm_agent->context);
}

static void on_request_done(void *context, bool ended UNUSED)
{
    struct slurm_agent *slurm_agent = context;
    drainer_take(&slurm_agent->drainer, &slurm_agent->request);
    drain_request_clear(&slurm_agent->request);
    if (slurm_agent->drainer.has_adopted)
        prober_judge_again(slurm_agent->prober);
    slurm_agent->drainer.has_adopted = false;
    slurm_agent->changed(slurm_agent->context);
}

static void snapshot(void *argument)
{
    struct sweeper *sweeper = argument;
    AUTO(job_snapshot_clear) struct job_snapshot jobs = {0};
    AUTO(job_list_clear) struct job_list job_list = {0};
    int64_t window_ms = settings_duration_ms(&sweeper->job_actions.settings, SETTING_JOBS_WINDOW);
    sweeper->rc = job_check_run(&sweeper->job_checker, window_ms, &jobs, &job_list, &sweeper->err);
    if (sweeper->rc == 0 || job_list.text)
        job_actions_conclude(&sweeper->job_actions, &jobs, &job_list);

    sweeper->stall[0] = '\0';
    for (const struct job_reading *job = jobs.jobs;
         jobs.stalled && job < jobs.jobs + jobs.job_count; job++)
        if (job->advice == ADVICE_WAIT)
            text_format(sweeper->stall, sizeof sweeper->stall, "%s%sjob %s: %s", job->filesystem,
                        job->filesystem[0] ? ": " : "", job->label, job->evidence);
}

static void announce_notes(struct slurm_agent *slurm_agent)
{
    json_t *notes = slurm_agent->sweeper.job_actions.notes;
    for (size_t i = 0; i < json_array_size(notes); i++) {
        const json_t *note = json_array_get(notes, i);
        monitor_announce(slurm_agent->monitor, json_path_text(note, "type"),
                         (enum status)json_integer_value(json_path_at(note, "level")),
                         json_path_text(note, "message"),
                         json_deep_copy(json_path_at(note, "detail")));
    }
    json_array_clear(notes);
}

static void on_swept(void *context, bool ended UNUSED)
{
    struct slurm_agent *slurm_agent = context;
    const struct sweeper *sweeper = &slurm_agent->sweeper;
    const struct job_actions *job_actions = &sweeper->job_actions;
    bool failed = sweeper->rc < 0;

    announce_notes(slurm_agent);
    monitor_cover(slurm_agent->monitor, SOURCE_JOBS, failed ? COVERAGE_BLIND : COVERAGE_OK,
                  failed ? sweeper->err.text : "");
    if (!failed)
        monitor_set_rule(slurm_agent->monitor, &rules[RULE_FS_STALL],
                         sweeper->stall[0] ? sweeper->stall : NULL);
    if (!failed && job_actions->hogging.text[0])
        monitor_report_rule(slurm_agent->monitor, &rules[RULE_STARVES_JOBS],
                            job_actions->hogging.text);

    slurm_agent->stalled_jobs = failed ? NAN : (double)job_actions->counts[JOB_STALLED];
    slurm_agent->starved_jobs = failed ? NAN : (double)job_actions->counts[JOB_STARVED];
    slurm_agent->wait_seconds = failed ? NAN : (double)job_actions->longest_wait_ms / SECOND_MS;
    slurm_agent->sweep_ms = clock_uptime_ms() + job_actions->pause_ms;
    slurm_agent->changed(slurm_agent->context);
}

static void start_snapshot(struct slurm_agent *slurm_agent)
{
    struct sweeper *sweeper = &slurm_agent->sweeper;
    job_actions_set_settings(&sweeper->job_actions,
                             &monitor_config(slurm_agent->monitor)->settings);
    sweeper->job_checker.job_reader.settings = &sweeper->job_actions.settings;
    sweeper->job_checker.slurm = &sweeper->job_actions.slurm;
    sweeper->job_checker.node = slurm_node_name(&sweeper->job_actions.settings);
    sweeper->job_checker.may_use_gpus = !lifecycle_lets_go(monitor_state(slurm_agent->monitor));
    sweeper->job_checker.may_probe_mounts = true;
    task_start(slurm_agent->sweeping, snapshot, sweeper);
}

void slurm_agent_review(struct slurm_agent *slurm_agent)
{
    if (!slurm_agent || slurm_agent->stopped)
        return;
    int64_t now_ms = clock_uptime_ms();
    if (!task_is_busy(slurm_agent->draining)) {
        drainer_next(&slurm_agent->drainer, &slurm_agent->request);
        if (slurm_agent->request.kind)
            task_start(slurm_agent->draining, drain_request_run, &slurm_agent->request);
        else if (drainer_due_ms(&slurm_agent->drainer) - now_ms < SECOND_MS)
            timer_set(slurm_agent->nudge, drainer_due_ms(&slurm_agent->drainer) - now_ms);
    }
    if (run_config_flag(monitor_config(slurm_agent->monitor), SETTING_SLURM_ENABLED) &&
        now_ms >= slurm_agent->sweep_ms && !task_is_busy(slurm_agent->sweeping))
        start_snapshot(slurm_agent);
    if (monitor_needs_settling(slurm_agent->monitor))
        timer_set(slurm_agent->nudge, 0);
}

/* The first sweep is at a random time, so that a cluster's agents do not all ask the controller at
 * once. */
void slurm_agent_configure(struct slurm_agent *slurm_agent, bool new_state)
{
    if (!slurm_agent)
        return;
    int64_t interval_ms = settings_duration_ms(&monitor_config(slurm_agent->monitor)->settings,
                                               SETTING_JOBS_INTERVAL);
    slurm_agent->sweep_ms = clock_uptime_ms() + (int64_t)(random_number() % (uint64_t)interval_ms);
    drainer_configure(&slurm_agent->drainer, new_state);
}

struct slurm_agent *slurm_agent_new(struct prober *prober, void (*changed)(void *context),
                                    void *context)
{
    struct slurm_agent *slurm_agent = xcalloc(1, sizeof *slurm_agent);
    slurm_agent->monitor = prober->monitor;
    slurm_agent->prober = prober;
    slurm_agent->changed = changed;
    slurm_agent->context = context;
    slurm_agent->nudge = xcheck(evtimer_new(prober->base, on_nudge, slurm_agent));
    slurm_agent->draining = task_new(prober->base, on_request_done, slurm_agent);
    slurm_agent->sweeping = task_new(prober->base, on_swept, slurm_agent);
    slurm_agent->stalled_jobs = slurm_agent->starved_jobs = slurm_agent->wait_seconds = NAN;
    drainer_init(&slurm_agent->drainer, slurm_agent->monitor, SLURM_TIMEOUT_MS);
    job_actions_init(&slurm_agent->sweeper.job_actions,
                     &monitor_config(slurm_agent->monitor)->settings);
    return slurm_agent;
}

void slurm_agent_stop(struct slurm_agent *slurm_agent)
{
    if (!slurm_agent)
        return;
    slurm_agent->stopped = true;
    if (task_is_busy(slurm_agent->sweeping))
        return;
    job_actions_finish(&slurm_agent->sweeper.job_actions);
    announce_notes(slurm_agent);
}

void slurm_agent_free(struct slurm_agent *slurm_agent)
{
    if (!slurm_agent)
        return;
    task_free(slurm_agent->draining);
    task_free(slurm_agent->sweeping);
    drain_request_clear(&slurm_agent->request);
    drainer_clear(&slurm_agent->drainer);
    job_actions_clear(&slurm_agent->sweeper.job_actions);
    event_free(slurm_agent->nudge);
    free(slurm_agent);
}

void slurm_agent_metrics(const struct slurm_agent *slurm_agent, double figures[FIGURE_COUNT])
{
    bool seen = slurm_agent && slurm_agent->drainer.viewed_ms;
    figures[FIGURE_DRAINED] = seen ? (double)reason_is_ours(slurm_agent->drainer.view.reason) : NAN;
    figures[FIGURE_JOBS_STALLED] = slurm_agent ? slurm_agent->stalled_jobs : NAN;
    figures[FIGURE_JOBS_STARVED] = slurm_agent ? slurm_agent->starved_jobs : NAN;
    figures[FIGURE_JOB_WAIT] = slurm_agent ? slurm_agent->wait_seconds : NAN;
    if (slurm_agent)
        figures[FIGURE_BUDGET_EXCEEDED] =
            slurm_agent->drainer.client.exceeded || figures[FIGURE_BUDGET_EXCEEDED] == 1;
}

struct drainer *slurm_agent_drainer(struct slurm_agent *slurm_agent)
{
    return &slurm_agent->drainer;
}
