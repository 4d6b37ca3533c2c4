/* SPDX-License-Identifier: Apache-2.0 */
#include "jobs/job_agent.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/json_path.h"
#include "base/random.h"
#include "base/task.h"
#include "base/text.h"
#include "jobs/job_actions.h"
#include "jobs/job_check.h"
#include "jobs/job_states.h"
#include "jobs/saved_jobs.h"
#include "judge/lifecycle.h"

enum {
    STOP_WAIT_MS = 2000,
    STOP_POLL_US = 10000,
};

enum check_phase {
    CHECK_READING,
    CHECK_ACTING,
    CHECK_DONE,
    CHECK_CANCELLED,
};

/* While the task is busy, only the thread may use it, apart from `phase`, until that is done. */
struct check {
    _Atomic enum check_phase phase;
    struct job_actions actions;
    struct job_checker checker;
    int rc;
    struct error err;
    struct job_snapshot jobs;
};

struct job_agent {
    struct actor_env env;
    struct task *task;
    struct check check;
    int64_t due_ms;
    bool has_checked, is_stopped;
    bool reported_no_stall; /* the monitor's state shows that no job is stalled */
    double stalled_jobs, starved_jobs, wait_seconds; /* NAN if not known */
};

static void run_check(void *argument)
{
    struct check *check = argument;
    AUTO(job_list_clear) struct job_list job_list = {0};
    int64_t window_ms = settings_duration_ms(&check->actions.settings, SETTING_JOBS_WINDOW);
    check->rc = job_check_run(&check->checker, window_ms, &check->jobs, &job_list, &check->err);
    enum check_phase reading = CHECK_READING;
    if (!atomic_compare_exchange_strong(&check->phase, &reading, CHECK_ACTING))
        return;
    if (check->rc == 0 || job_list.text)
        job_actions_conclude(&check->actions, &check->jobs, &job_list);
    check->phase = CHECK_DONE;
}

static void announce_notes(struct job_agent *agent)
{
    json_t *notes = agent->check.actions.notes;
    for (size_t i = 0; i < json_array_size(notes); i++) {
        const json_t *note = json_array_get(notes, i);
        monitor_announce(agent->env.monitor, json_path_text(note, "type"),
                         (enum status)json_path_integer(note, "level"),
                         json_path_text(note, "message"),
                         json_deep_copy(json_path_at(note, "detail")));
    }
    json_array_clear(notes);
}

static void observe_job(struct monitor *monitor, struct observation seen,
                        const struct job_reading *job)
{
    seen.source = SOURCE_AGENT;
    seen.text = span_of(job->evidence);
    text_copy(seen.jobs.job, sizeof seen.jobs.job, span_of(job->label));
    text_copy(seen.jobs.filesystem, sizeof seen.jobs.filesystem, span_of(job->filesystem));
    monitor_observe(monitor, seen);
}

/* Of a series of checks with no stalled job, only the first is reported, so that the history does
 * not grow. */
static void report_jobs(struct job_agent *agent)
{
    static const struct job_reading no_job;
    const struct job_snapshot *jobs = &agent->check.jobs;
    const struct job_reading *example = &no_job, *starved = &agent->check.actions.starved;
    for (const struct job_reading *job = jobs->jobs; job && job < jobs->jobs + jobs->job_count;
         job++)
        if (job->state == JOB_STALLED && job->mount_hangs >= example->mount_hangs)
            example = job;

    struct job_count count = jobs_count(jobs, JOB_STALLED);
    struct jobs_seen seen = {count.known, count.in_state, example->mount_hangs};
    if (example != &no_job || !agent->reported_no_stall)
        observe_job(agent->env.monitor, (struct observation){OBSERVED_JOBS, .jobs = seen}, example);
    agent->reported_no_stall = example == &no_job;
    if (starved->id[0])
        observe_job(agent->env.monitor, (struct observation){OBSERVED_STARVATION}, starved);
}

/* The monitor saves this together with the events that were announced before. */
static void save_jobs(const struct job_agent *agent)
{
    struct monitor *monitor = agent->env.monitor;
    saved_jobs_write(monitor_saved_jobs(monitor), &agent->check.actions, monitor_boot_id(monitor),
                     agent->due_ms);
}

static void take_results(struct job_agent *agent)
{
    struct monitor *monitor = agent->env.monitor;
    const struct check *check = &agent->check;
    const struct job_actions *actions = &check->actions;
    bool failed = check->rc < 0;

    announce_notes(agent);
    monitor_cover(monitor, SOURCE_JOBS, failed ? COVERAGE_BLIND : COVERAGE_OK,
                  failed ? check->err.text : "");
    if (!failed)
        report_jobs(agent);
    job_snapshot_clear(&agent->check.jobs);

    agent->stalled_jobs = failed ? NAN : (double)actions->counts[JOB_STALLED];
    agent->starved_jobs = failed ? NAN : (double)actions->counts[JOB_STARVED];
    agent->wait_seconds = failed ? NAN : (double)actions->longest_wait_ms / SECOND_MS;
    agent->due_ms = loop_now_ms(agent->env.loop) + actions->pause_ms;
    save_jobs(agent);
}

static void on_check_done(void *context, bool ended UNUSED)
{
    struct job_agent *agent = context;
    take_results(agent);
    agent->env.settle(agent->env.context);
}

void job_agent_review(struct job_agent *agent)
{
    if (!agent || agent->is_stopped)
        return;
    int64_t now_ms = loop_now_ms(agent->env.loop);
    saved_jobs_note_running(monitor_saved_jobs(agent->env.monitor), now_ms);
    if (task_is_busy(agent->task) || now_ms < agent->due_ms)
        return;
    const struct monitor *monitor = agent->env.monitor;
    struct check *check = &agent->check;
    job_actions_set_settings(&check->actions, &monitor_config(monitor)->settings);
    check->checker.job_reader.settings = &check->actions.settings;
    check->checker.slurm = &check->actions.slurm;
    check->checker.node = slurm_node_name(&check->actions.settings);
    check->checker.may_use_gpus = !lifecycle_stops_probe(monitor_state(monitor));
    check->checker.may_probe_mounts = true;
    check->phase = CHECK_READING;
    agent->has_checked = true;
    task_start(agent->task, run_check, check);
}

static void load_jobs(struct job_agent *agent)
{
    struct monitor *monitor = agent->env.monitor;
    struct job_actions *actions = &agent->check.actions;
    job_actions_clear(actions);
    job_actions_init(actions, &monitor_config(monitor)->settings);
    actions->clock = agent->env.loop->clock;
    agent->due_ms = saved_jobs_read(monitor_saved_jobs(monitor), actions, monitor_boot_id(monitor));
    announce_notes(agent);
}

/* The first check is at a random time, so that a cluster's agents do not all ask the controller at
 * once. A restart or a reload keeps the time of the next one, so that many cannot put it off. */
void job_agent_configure(struct job_agent *agent)
{
    if (!agent)
        return;
    if (!agent->has_checked)
        load_jobs(agent);
    int64_t now_ms = loop_now_ms(agent->env.loop);
    int64_t interval_ms =
        settings_duration_ms(&monitor_config(agent->env.monitor)->settings, SETTING_JOBS_INTERVAL);
    if (!agent->due_ms || agent->due_ms > now_ms + interval_ms)
        agent->due_ms = now_ms + (int64_t)(random_number() % (uint64_t)interval_ms);
    agent->reported_no_stall = false;
    if (!task_is_busy(agent->task))
        save_jobs(agent);
}

struct job_agent *job_agent_new(struct actor_env env)
{
    const struct run_config *config = monitor_config(env.monitor);
    if (!run_config_flag(config, SETTING_SLURM_ENABLED))
        return NULL;
    struct job_agent *agent = xcalloc(1, sizeof *agent);
    agent->env = env;
    agent->task = task_new(env.loop->base, on_check_done, agent);
    agent->stalled_jobs = agent->starved_jobs = agent->wait_seconds = NAN;
    job_actions_init(&agent->check.actions, &config->settings);
    return agent;
}

void job_agent_stop(struct job_agent *agent)
{
    if (!agent)
        return;
    agent->is_stopped = true;
    enum check_phase reading = CHECK_READING;
    if (!task_is_busy(agent->task) ||
        atomic_compare_exchange_strong(&agent->check.phase, &reading, CHECK_CANCELLED))
        return;
    int64_t deadline_ms = clock_uptime_ms() + STOP_WAIT_MS;
    while (agent->check.phase != CHECK_DONE && clock_uptime_ms() < deadline_ms)
        usleep(STOP_POLL_US);
    if (agent->check.phase == CHECK_DONE)
        take_results(agent);
}

void job_agent_free(struct job_agent *agent)
{
    if (!agent)
        return;
    task_free(agent->task);
    job_snapshot_clear(&agent->check.jobs);
    job_checker_clear(&agent->check.checker);
    job_actions_clear(&agent->check.actions);
    free(agent);
}

void job_agent_metrics(const struct job_agent *agent, double figures[FIGURE_COUNT])
{
    figures[FIGURE_JOBS_STALLED] = agent ? agent->stalled_jobs : NAN;
    figures[FIGURE_JOBS_STARVED] = agent ? agent->starved_jobs : NAN;
    figures[FIGURE_JOB_WAIT] = agent ? agent->wait_seconds : NAN;
}
