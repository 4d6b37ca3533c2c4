/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/agent.h"

#include <errno.h>
#include <malloc.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>

#include "engine/budget_client.h"
#include "engine/logger.h"
#include "judge/findings.h"
#include "net/socket.h"

enum {
    FIRST_REPORT_WAIT_MS = 2000, /* the longest that the first report waits for its sources */
    READS_BEFORE_SNAPSHOT = 16,
    TRIM_MS = 30000,
    IDLE_TICK_MS = 2000, /* the time between probes, so that one wake-up serves both */
};

static bool become_ready(struct agent *agent)
{
    if (agent->is_ready)
        return true;
    bool waited = loop_now_ms(agent->loop) - agent->started_ms >= FIRST_REPORT_WAIT_MS;
    agent->is_ready = follower_is_caught_up(monitor_log(agent->monitor)) &&
                      (waited || (prober_round_count(agent->prober) != agent->rounds_at_start &&
                                  host_poller_has_read_all(agent->host_poller) &&
                                  !gpu_poller_awaits_exporter(agent->gpu_poller) &&
                                  !k8s_agent_awaits_node(agent->k8s_agent)));
    if (agent->is_ready) {
        host_poller_judge_again(agent->host_poller); /* with the log and GPUs now known */
        k8s_agent_read_node(agent->k8s_agent);
    }
    if (waited || agent->is_ready)
        routes_open(agent->routes);
    return agent->is_ready;
}

static void review_actors(struct agent *agent)
{
    k8s_agent_review(agent->k8s_agent);
    if (!agent->is_stopping)
        slurm_agent_review(agent->slurm_agent);
    job_agent_review(agent->job_agent);
    struct history_status history = store_thread_status(agent->store_thread);
    repair_runner_review(agent->runner,
                         (struct repair_conditions){prober_has_closed_driver(agent->prober),
                                                    history.failing, history.outlasts_boot});
}

void agent_settle(struct agent *agent)
{
    if (!become_ready(agent))
        return;
    k8s_agent_read_node(agent->k8s_agent); /* this can end a finding, which must be saved first */
    drill_agent_review(&agent->drill_agent, slurm_agent_drainer(agent->slurm_agent));
    json_auto_t *events = monitor_settle(agent->monitor);
    drill_agent_read_events(&agent->drill_agent, events);
    store_thread_save(agent->store_thread, json_array_size(events) > 0);
    if (store_thread_has_saved_all(agent->store_thread))
        gpu_poller_note_saved(agent->gpu_poller);
    for (size_t i = 0; i < json_array_size(events); i++)
        log_event(json_array_get(events, i));
    routes_settled(agent->routes, json_array_size(events) > 0);
    review_actors(agent);
    uploader_send(agent->uploader, events);
}

static void on_change(void *agent)
{
    agent_settle(agent);
}

static void ask_prober(void *context, enum prober_action action)
{
    const struct agent *agent = context;
    if (action == PROBER_JUDGE_AGAIN)
        prober_judge_again(agent->prober);
    else if (action == PROBER_READ_NOW)
        prober_read_now(agent->prober);
    else
        prober_restart(agent->prober);
}

static bool sync_history(void *agent)
{
    return store_thread_sync(((struct agent *)agent)->store_thread);
}

static void add_figures(void *context, double figures[FIGURE_COUNT])
{
    const struct agent *agent = context;
    prober_metrics(agent->prober, figures);
    k8s_agent_metrics(agent->k8s_agent, figures);
    job_agent_metrics(agent->job_agent, figures);
    figures[FIGURE_DRAINED] = NAN;
    if (agent->slurm_agent)
        drainer_metrics(slurm_agent_drainer(agent->slurm_agent), figures);
}

struct drainer *agent_start_drainer(struct agent *agent)
{
    if (!agent->slurm_agent)
        agent->slurm_agent = slurm_agent_new(agent->env);
    return slurm_agent_drainer(agent->slurm_agent);
}

/* The rest is read in the loop's next iteration, so that a flood does not block other work. */
static void read_log(struct agent *agent, int reads)
{
    bool more = true;
    while (more && reads-- > 0)
        more = follower_read(monitor_log(agent->monitor));
    if (more)
        timer_set(agent->log_more, 0);
}

static void before_snapshot(void *agent)
{
    read_log(agent, READS_BEFORE_SNAPSHOT);
}

static void on_log_more(void *argument)
{
    struct agent *agent = argument;
    uint64_t version = monitor_version(agent->monitor);
    read_log(agent, 1);
    if (monitor_version(agent->monitor) != version)
        agent_settle(agent);
}

static void on_log_ready(int fd UNUSED, short what UNUSED, void *agent)
{
    on_log_more(agent);
}

static void watch_node(struct agent *agent, struct run_config *config)
{
    if (agent->log_ready)
        event_free(agent->log_ready);
    monitor_watch(agent->monitor, config);
    agent->log_ready =
        xcheck(event_new(agent->loop->base, follower_make_fd(monitor_log(agent->monitor)),
                         EV_READ | EV_PERSIST, on_log_ready, agent));
    event_add(agent->log_ready, NULL);
    timer_set(agent->log_more, 0);
    if (config->warning.text[0])
        log_message("WARNING", "%s", config->warning.text);
}

/* malloc() keeps freed pages for as long as any page above them is in use. */
static void trim_heap(struct agent *agent)
{
    if (loop_now_ms(agent->loop) - agent->trimmed_ms < TRIM_MS)
        return;
    agent->trimmed_ms = loop_now_ms(agent->loop);
    malloc_trim(0);
}

/* Wake-ups are most of an idle agent's cost. Work for a scheduler needs a tick each second. */
static void schedule_tick(struct agent *agent)
{
    static const enum setting_id intervals[] = {SETTING_GPU_INTERVAL, SETTING_HOST_INTERVAL,
                                                SETTING_HOST_COMMAND_INTERVAL};
    bool is_idle = agent->is_ready && !agent->k8s_agent && !agent->slurm_agent &&
                   node_status(monitor_state(agent->monitor)) == STATUS_HEALTHY;
    for (size_t i = 0; is_idle && i < ARRAY_LEN(intervals); i++)
        is_idle = settings_duration_ms(&agent->config->settings, intervals[i]) % IDLE_TICK_MS == 0;

    /* The period does not include the time that a tick takes. Missed ticks are skipped. */
    int64_t now_ms = loop_now_ms(agent->loop);
    agent->tick_ms = is_idle ? IDLE_TICK_MS : SECOND_MS;
    agent->tick_due_ms += agent->tick_ms;
    if (agent->tick_due_ms < now_ms)
        agent->tick_due_ms = now_ms + agent->tick_ms;
    timer_set(agent->tick, agent->tick_due_ms - now_ms);
}

static void on_tick(void *argument)
{
    struct agent *agent = argument;
    store_thread_tick(agent->store_thread);
    gpu_poller_tick(agent->gpu_poller);
    bool round_started = prober_tick(agent->prober, agent->tick_ms);
    host_poller_tick(agent->host_poller);
    if (!round_started || agent->tick_ms != IDLE_TICK_MS) { /* or the prober does both */
        read_log(agent, 1);
        agent_settle(agent);
    }
    log_catch_up();
    trim_heap(agent);
    schedule_tick(agent);
    socket_notify_systemd("WATCHDOG=1");
}

static void free_run_config(struct run_config **config)
{
    if (*config)
        run_config_clear(*config);
    free(STEAL(*config));
}

/* The caller owns the result, which is NULL if the settings are wrong. */
static struct run_config *load_config(const struct options *options, struct error *err)
{
    AUTO(free_run_config) struct run_config *config = xcalloc(1, sizeof *config);
    int rc = run_config_load(config, options->config, options->assignments,
                             options->assignment_count, err);
    if (rc == 0 && strcmp(run_config_text(config, SETTING_KERNEL_LOG), "-") == 0)
        rc = error_set(err, -EINVAL, "kernel_log: the agent cannot follow standard input");
    return rc == 0 ? STEAL(config) : NULL;
}

static void configure_parts(struct agent *agent, bool new_state)
{
    k8s_agent_configure(agent->k8s_agent, new_state);
    if (agent->slurm_agent)
        drainer_configure(slurm_agent_drainer(agent->slurm_agent), new_state);
    job_agent_configure(agent->job_agent);
    gpu_poller_configure(agent->gpu_poller);
    host_poller_restart(agent->host_poller);
}

static void reload(struct agent *agent)
{
    static const enum setting_id fixed[] = {SETTING_STATE_DIR,
                                            SETTING_SOCKET,
                                            SETTING_LISTEN,
                                            SETTING_KUBERNETES_ENABLED,
                                            SETTING_KUBERNETES_KUBECONFIG,
                                            SETTING_KUBERNETES_PROXY,
                                            SETTING_KUBERNETES_BY_LABEL,
                                            SETTING_KUBERNETES_KUBELET_DIR,
                                            SETTING_SLURM_ENABLED};
    struct error err = {"they came from standard input"};
    bool from_pipe = agent->options->config && strcmp(agent->options->config, "-") == 0;
    struct run_config *config = from_pipe ? NULL : load_config(agent->options, &err);
    if (!config) {
        log_message("ERROR", "keeping the old settings: %s", err.text);
        return;
    }

    for (size_t i = 0; i < ARRAY_LEN(fixed); i++)
        if (settings_carry_over(&config->settings, &agent->config->settings, fixed[i]))
            log_message("WARNING", "%s changes only with a restart", settings_table[fixed[i]].key);
    config->policy.budgeted = agent->config->policy.budgeted;
    watch_node(agent, config);
    free_run_config(&agent->config);
    agent->config = config;
    configure_parts(agent, false);
    monitor_announce(agent->monitor, "settings-reloaded", STATUS_HEALTHY,
                     "the settings were reloaded", json_object());
    prober_restart(agent->prober);
    agent_settle(agent);
}

static void on_signal(int number, short what UNUSED, void *argument)
{
    struct agent *agent = argument;
    if (number == SIGHUP) {
        reload(agent);
    } else if (number == SIGCHLD) {
        prober_reap(agent->prober);
        routes_settled(agent->routes, false);
    } else {
        event_base_loopbreak(agent->loop->base);
    }
}

static void on_query_done(void *agent, uint64_t client, const char *events,
                          const struct error *failure)
{
    routes_answer_query(((struct agent *)agent)->routes, client, events, failure);
}

/* The sources start blind, so that the time with no agent does not count as probation. */
static void on_loaded(void *argument)
{
    struct agent *agent = argument;
    watch_node(agent, agent->config);
    budget_client_drop_unused(agent->monitor, true);
    monitor_cover(agent->monitor, SOURCE_KERNEL_LOG, COVERAGE_BLIND, "still being read");
    monitor_cover(agent->monitor, SOURCE_GPU_DRIVER, COVERAGE_BLIND,
                  "the first probe has not ended");
    configure_parts(agent, true);
    if (gpu_poller_awaits_exporter(agent->gpu_poller))
        monitor_cover(agent->monitor, SOURCE_GPU_METRICS, COVERAGE_BLIND,
                      "the first scrape has not ended");
    monitor_cover(agent->monitor, SOURCE_AGENT, COVERAGE_OK, "sickbayd " SICKBAY_VERSION);
    agent->is_ready = false;
    agent->started_ms = loop_now_ms(agent->loop);
    agent->rounds_at_start = prober_round_count(agent->prober);
    prober_restart(agent->prober);
}

static void run_loop(struct agent *agent)
{
    static const int signals[] = {SIGTERM, SIGINT, SIGHUP, SIGCHLD};
    struct event *events[ARRAY_LEN(signals)];
    for (size_t i = 0; i < ARRAY_LEN(signals); i++)
        event_add(events[i] = xcheck(evsignal_new(agent->loop->base, signals[i], on_signal, agent)),
                  NULL);
    agent->tick = timer_new(agent->loop, on_tick, agent);
    agent->tick_due_ms = loop_now_ms(agent->loop);
    schedule_tick(agent);

    log_message("INFO", "sickbayd %s is watching %s", SICKBAY_VERSION, agent->config->node);

    event_base_dispatch(agent->loop->base);

    socket_notify_systemd("STOPPING=1");
    agent->is_stopping = true;
    job_agent_stop(agent->job_agent);
    gpu_poller_stop(agent->gpu_poller);
    repair_runner_stop(agent->runner);
    if (agent->is_ready)
        agent_settle(agent);
    store_thread_free(agent->store_thread, agent->is_ready);
    for (size_t i = 0; i < ARRAY_LEN(events); i++)
        event_free(events[i]);
    timer_free(agent->tick);
    event_free(agent->log_ready);
}

static void create_parts(struct agent *agent)
{
    const struct loop *loop = agent->loop;
    struct monitor *monitor = agent->monitor = monitor_new(agent->config);
    monitor_set_clock(monitor, loop->clock);
    agent->env = (struct actor_env){loop, monitor, on_change, ask_prober, agent};
    agent->k8s_agent = k8s_agent_new(agent->env);
    if (run_config_flag(agent->config, SETTING_SLURM_ENABLED))
        agent_start_drainer(agent);
    agent->job_agent = job_agent_new(agent->env);
    agent->runner = repair_runner_new(agent->env, sync_history);
    agent->drill_agent = (struct drill_agent){monitor};

    agent->prober = prober_new(loop, monitor, agent->k8s_agent != NULL,
                               (struct prober_callbacks){before_snapshot, on_change, agent});
    agent->gpu_poller = gpu_poller_new(agent->env, agent->prober);
    agent->host_poller = host_poller_new(agent->env);
    agent->uploader = uploader_new(loop, monitor);
    agent->pages = (struct pages){monitor, agent->gpu_poller, add_figures, agent};
}

static void free_parts(struct agent *agent)
{
    pages_clear(&agent->pages);
    prober_free(agent->prober);
    gpu_poller_free(agent->gpu_poller);
    host_poller_free(agent->host_poller);
    k8s_agent_free(agent->k8s_agent);
    slurm_agent_free(agent->slurm_agent);
    job_agent_free(agent->job_agent);
    uploader_free(agent->uploader);
    repair_runner_free(agent->runner);
}

int agent_run(const struct options *options, struct error *err)
{
    AUTO(loop_clear) struct loop loop = loop_make();
    AUTO_FREE struct agent *agent = xcalloc(1, sizeof *agent);
    agent->options = options;
    agent->loop = &loop;
    agent->log_more = timer_new(&loop, on_log_more, agent);

    /* The socket comes first. Once it exists, a check uses it and does not lock the state. */
    agent->config = load_config(options, err);
    int rc = agent->config ? routes_new(agent, &agent->routes, err) : -EINVAL;
    if (rc == 0) {
        create_parts(agent);
        rc = store_thread_new(agent->loop, agent->monitor,
                              (struct store_callbacks){on_loaded, on_query_done, agent},
                              &agent->store_thread, err);
        if (rc == 0)
            run_loop(agent);
        free_parts(agent);
    }

    routes_free(agent->routes);
    monitor_free(&agent->monitor);
    timer_free(agent->log_more);
    free_run_config(&agent->config);
    return rc;
}
