/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/agent.h"

#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>

#include "agent/logger.h"
#include "agent/routes.h"
#include "base/clock.h"
#include "base/timer.h"
#include "engine/budget_client.h"
#include "judge/findings.h"
#include "net/socket.h"

enum {
    WARM_UP_MS = 2000, /* the longest that a first report waits for its sources */
    READS_BEFORE_SURVEY = 16,
    TRIM_MS = 30000,
    IDLE_TICK_MS = 2000, /* the time between probes, so that one waking serves both */
};

static bool warm_up(struct agent *agent)
{
    if (agent->warm)
        return true;
    bool waited = clock_uptime_ms() - agent->started_ms >= WARM_UP_MS;
    agent->warm =
        follower_is_caught_up(agent->keeper->log) &&
        (waited || (agent->prober.surveys != agent->surveys_at_start &&
                    watchman_has_looked(agent->watchman) && !meter_awaits_exporter(agent->meter) &&
                    !cluster_awaits_node(agent->cluster)));
    if (agent->warm) {
        watchman_judge_again(agent->watchman); /* now that the log and the GPUs qualify it */
        cluster_read_node(agent->cluster);
    }
    if (waited || agent->warm)
        routes_open(agent->routes);
    return agent->warm;
}

void agent_settle(struct agent *agent)
{
    if (!warm_up(agent))
        return;
    driller_review(agent);
    json_auto_t *news = keeper_settle(agent->keeper);
    driller_hear(&agent->driller, news);
    saver_save(&agent->saver, json_array_size(news) > 0);
    if (saver_is_safe(&agent->saver))
        meter_note_saved(agent->meter);
    for (size_t i = 0; i < json_array_size(news); i++)
        log_event(json_array_get(news, i));
    routes_settled(agent->routes, json_array_size(news) > 0);
    cluster_review(agent->cluster);
    batch_review(agent->batch);
    mender_review(agent->mender);
    shipper_send(agent->shipper, news);
}

static void on_news(void *agent)
{
    agent_settle(agent);
}

struct drainer *agent_join_slurm(struct agent *agent)
{
    if (!agent->batch)
        agent->batch = batch_new(&agent->prober, on_news, agent);
    return batch_drainer(agent->batch);
}

/* The rest waits for the loop's next turn, so that a flood leaves room for everything else. */
static void read_log(struct agent *agent, int reads)
{
    bool more = true;
    while (more && reads-- > 0)
        more = follower_read(agent->keeper->log);
    if (more)
        timer_set(agent->log_more, 0);
}

static void before_survey(void *agent)
{
    read_log(agent, READS_BEFORE_SURVEY);
}

static void on_log(int fd UNUSED, short what UNUSED, void *argument)
{
    struct agent *agent = argument;
    uint64_t version = agent->keeper->version;
    read_log(agent, 1);
    if (agent->keeper->version != version)
        agent_settle(agent);
}

static void take_up(struct agent *agent, struct site *site)
{
    if (agent->log_ready)
        event_free(agent->log_ready);
    keeper_watch(agent->keeper, site);
    agent->log_ready = xcheck(event_new(agent->base, follower_make_fd(agent->keeper->log),
                                        EV_READ | EV_PERSIST, on_log, agent));
    event_add(agent->log_ready, NULL);
    timer_set(agent->log_more, 0);
    if (site->warning.text[0])
        log_message("WARNING", "%s", site->warning.text);
}

/* The allocator keeps the pages that a burst has freed, for as long as anything lies above them. */
static void trim_heap(struct agent *agent)
{
    if (clock_uptime_ms() - agent->trimmed_ms < TRIM_MS)
        return;
    agent->trimmed_ms = clock_uptime_ms();
    malloc_trim(0);
}

/* Waking is most of what an idle agent costs. The work for a scheduler needs a tick each second. */
static void choose_tick(struct agent *agent)
{
    static const enum setting_id intervals[] = {SETTING_GPU_INTERVAL, SETTING_HOST_INTERVAL,
                                                SETTING_HOST_COMMAND_INTERVAL};
    bool is_idle = agent->warm && !agent->cluster && !agent->batch &&
                   node_status(agent->keeper->state) == STATUS_HEALTHY;
    for (size_t i = 0; is_idle && i < ARRAY_LEN(intervals); i++)
        is_idle = settings_duration_ms(&agent->site->settings, intervals[i]) % IDLE_TICK_MS == 0;

    int64_t tick_ms = is_idle ? IDLE_TICK_MS : SECOND_MS;
    if (tick_ms != agent->tick_ms)
        timer_set(agent->tick, agent->tick_ms = tick_ms);
}

static void on_tick(int fd UNUSED, short what UNUSED, void *argument)
{
    struct agent *agent = argument;
    saver_tick(&agent->saver);
    meter_tick(agent->meter);
    bool has_asked = prober_tick(&agent->prober, agent->tick_ms);
    watchman_tick(agent->watchman);
    if (!has_asked || agent->tick_ms != IDLE_TICK_MS) { /* or else the probe's answer does both */
        read_log(agent, 1);
        agent_settle(agent);
    }
    log_catch_up();
    trim_heap(agent);
    choose_tick(agent);
    socket_notify_systemd("WATCHDOG=1");
}

static void free_site(struct site **site)
{
    if (*site)
        site_clear(*site);
    free(STEAL(*site));
}

/* The caller owns the result, which is NULL if the settings are wrong. */
static struct site *load_site(const struct options *options, struct error *err)
{
    AUTO(free_site) struct site *site = xcalloc(1, sizeof *site);
    int rc = site_load(site, options->config, options->assignments, options->assignment_count, err);
    if (rc == 0 && strcmp(site_text(site, SETTING_KERNEL_LOG), "-") == 0)
        rc = error_set(err, -EINVAL, "kernel_log: the agent cannot follow standard input");
    return rc == 0 ? STEAL(site) : NULL;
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
    struct site *site = from_pipe ? NULL : load_site(agent->options, &err);
    if (!site) {
        log_message("ERROR", "keeping the old settings: %s", err.text);
        return;
    }

    for (size_t i = 0; i < ARRAY_LEN(fixed); i++)
        if (settings_carry_over(&site->settings, &agent->site->settings, fixed[i]))
            log_message("WARNING", "%s changes only with a restart", settings_table[fixed[i]].key);
    site->policy.budgeted = agent->site->policy.budgeted;
    take_up(agent, site);
    free_site(&agent->site);
    agent->site = site;
    cluster_take_up(agent->cluster, false);
    batch_take_up(agent->batch, false);
    meter_take_up(agent->meter);
    watchman_restart(agent->watchman);
    keeper_announce(agent->keeper, "settings-reloaded", STATUS_HEALTHY,
                    "the settings were reloaded", json_object());
    prober_restart(&agent->prober);
    agent_settle(agent);
}

static void on_signal(int number, short what UNUSED, void *argument)
{
    struct agent *agent = argument;
    if (number == SIGHUP) {
        reload(agent);
    } else if (number == SIGCHLD) {
        prober_reap(&agent->prober);
        routes_settled(agent->routes, false);
    } else {
        event_base_loopbreak(agent->base);
    }
}

static void on_query_done(void *agent, const struct job *job)
{
    routes_answer_query(((struct agent *)agent)->routes, job);
}

/* Nobody watched while we were away, so that time is not clean. */
static void on_loaded(void *argument)
{
    struct agent *agent = argument;
    take_up(agent, agent->site);
    gate_tidy(agent->keeper, true);
    batch_take_up(agent->batch, true);
    cluster_take_up(agent->cluster, true);
    keeper_cover(agent->keeper, SOURCE_KERNEL_LOG, COVERAGE_BLIND, "still being read");
    keeper_cover(agent->keeper, SOURCE_NVML, COVERAGE_BLIND, "the first probe has not ended");
    meter_take_up(agent->meter);
    if (meter_awaits_exporter(agent->meter))
        keeper_cover(agent->keeper, SOURCE_GPU_METRICS, COVERAGE_BLIND,
                     "the first scrape has not ended");
    watchman_restart(agent->watchman);
    keeper_cover(agent->keeper, SOURCE_AGENT, COVERAGE_OK, "sickbayd " SICKBAY_VERSION);
    agent->warm = false;
    agent->started_ms = clock_uptime_ms();
    agent->surveys_at_start = agent->prober.surveys;
    prober_restart(&agent->prober);
}

static void loop(struct agent *agent)
{
    static const int signals[] = {SIGTERM, SIGINT, SIGHUP, SIGCHLD};
    struct event *events[ARRAY_LEN(signals)];
    for (size_t i = 0; i < ARRAY_LEN(signals); i++)
        event_add(events[i] = xcheck(evsignal_new(agent->base, signals[i], on_signal, agent)),
                  NULL);
    agent->tick = xcheck(event_new(agent->base, -1, EV_PERSIST, on_tick, agent));
    choose_tick(agent);

    log_message("INFO", "sickbayd %s is watching %s", SICKBAY_VERSION, agent->site->node);

    event_base_dispatch(agent->base);

    socket_notify_systemd("STOPPING=1");
    batch_stop(agent->batch);
    meter_stop(agent->meter);
    mender_stop(agent->mender);
    if (agent->warm)
        agent_settle(agent);
    saver_stop(&agent->saver, agent->warm);
    for (size_t i = 0; i < ARRAY_LEN(events); i++)
        event_free(events[i]);
    event_free(agent->tick);
    event_free(agent->log_ready);
}

/* A timer must not wake us before its time by our own clock. Left to itself, libevent reads a
 * coarse one, and counts from when the loop last woke, however long we have worked since. */
static struct event_base *make_base(void)
{
    struct event_config *config = xcheck(event_config_new());
    event_config_set_flag(config, EVENT_BASE_FLAG_PRECISE_TIMER | EVENT_BASE_FLAG_NO_CACHE_TIME);
    struct event_base *base = xcheck(event_base_new_with_config(config));
    event_config_free(config);
    return base;
}

int agent_run(const struct options *options, struct error *err)
{
    AUTO_FREE struct agent *agent = xcalloc(1, sizeof *agent);
    agent->options = options;
    agent->base = make_base();
    agent->log_more = xcheck(evtimer_new(agent->base, on_log, agent));

    /* The socket comes first: from then on a check asks us, and lets go of the state. */
    agent->site = load_site(options, err);
    int rc = agent->site ? routes_new(agent, &agent->routes, err) : -EINVAL;
    if (rc == 0) {
        agent->keeper = keeper_new(agent->site);
        agent->prober = (struct prober){agent->base, agent->keeper, before_survey, on_news, agent};
        agent->saver = (struct saver){agent->keeper, on_loaded, on_query_done, agent};
        agent->meter = meter_new(&agent->prober, on_news, agent);
        agent->watchman = watchman_new(agent->base, agent->keeper, on_news, agent);
        agent->mender = mender_new(&agent->prober, &agent->saver, on_news, agent);
        agent->shipper = shipper_new(agent->base, agent->keeper);
        agent->cluster = cluster_new(&agent->prober, on_news, agent);
        if (site_flag(agent->site, SETTING_SLURM_ENABLED))
            agent_join_slurm(agent);
        prober_start(&agent->prober);
        rc = saver_start(&agent->saver, agent->base, err);
        if (rc == 0)
            loop(agent);
        prober_stop(&agent->prober);
        meter_free(agent->meter);
        watchman_free(agent->watchman);
        cluster_free(agent->cluster);
        batch_free(agent->batch);
        shipper_free(agent->shipper);
        mender_free(agent->mender);
    }

    routes_free(agent->routes);
    keeper_free(&agent->keeper);
    event_free(agent->log_more);
    event_base_free(agent->base);
    free_site(&agent->site);
    return rc;
}
