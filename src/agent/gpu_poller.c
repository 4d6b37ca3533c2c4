/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/gpu_poller.h"

#include <stdlib.h>

#include "base/json_path.h"
#include "read/gpu/exporter.h"
#include "show/metrics.h"
#include "usage/gpu_owners.h"
#include "usage/show_gpus.h"
#include "usage/totals.h"

enum {
    EARLY_MS = 500,         /* so that a slightly early tick still starts a reading */
    STALE_SLACK_MS = 10000, /* allowed beyond two intervals, for a slow round */
    UNSAVED_MAX = 64,
};

/* Only the thread may use it while the task is busy. */
struct scrape_request {
    char *url;
    atomic_bool stop;
    struct telemetry telemetry;
};

struct gpu_poller {
    struct actor_env env;
    struct prober *prober;
    const struct measurement *measured; /* the prober updates it */
    int64_t due_ms, measured_ms;
    bool stopped;

    struct task *scraping;
    struct scrape_request request;
    struct telemetry scraped;
    bool has_scraped, will_retry;

    struct gpu_owners owners;
    struct usage_totals totals;
    json_t *unsaved; /* closed usage records that may not be in the history yet */
};

static int64_t max_age_ms(const struct gpu_poller *poller)
{
    const struct settings *settings = &monitor_config(poller->env.monitor)->settings;
    return 2 * settings_duration_ms(settings, SETTING_GPU_INTERVAL) + STALE_SLACK_MS;
}

/* The latest metrics from both sources. Release it with telemetry_clear(). */
static struct telemetry current_metrics(const struct gpu_poller *poller)
{
    bool is_fresh = loop_now_ms(poller->env.loop) - poller->measured_ms <= max_age_ms(poller);
    return telemetry_join(is_fresh ? &poller->measured->telemetry : &(struct telemetry){0},
                          &poller->scraped);
}

static void close_usage_records(struct gpu_poller *poller, const struct holdings *holdings)
{
    json_auto_t *records =
        usage_totals_set_owners(&poller->totals, monitor_state(poller->env.monitor), holdings);
    for (size_t i = 0; i < json_array_size(records); i++) {
        json_t *record = json_array_get(records, i);
        AUTO_FREE char *message = xasprintf("GPU usage of %s", json_path_text(record, "subject"));
        monitor_announce(poller->env.monitor, USAGE_EVENT, STATUS_HEALTHY, message,
                         json_incref(record));
    }
    json_array_extend(poller->unsaved, records);
    while (json_array_size(poller->unsaved) > UNSAVED_MAX)
        json_array_remove(poller->unsaved, 0);
}

void gpu_poller_note_saved(struct gpu_poller *poller)
{
    json_array_clear(poller->unsaved);
}

static void on_owners(void *context)
{
    struct gpu_poller *poller = context;
    AUTO(holdings_clear) struct holdings holdings = gpu_owners_list(&poller->owners);
    if (!poller->stopped)
        close_usage_records(poller, &holdings);
}

static void on_measured(void *context)
{
    struct gpu_poller *poller = context;
    poller->measured_ms = loop_now_ms(poller->env.loop);
    if (!monitor_config(poller->env.monitor)->policy.scrapes)
        prober_judge_metrics(poller->prober, &poller->measured->telemetry);

    AUTO(telemetry_clear) struct telemetry now = current_metrics(poller);
    usage_totals_read(&poller->totals, monitor_state(poller->env.monitor), &now,
                      max_age_ms(poller));
    gpu_owners_refresh(&poller->owners);
    on_owners(poller);
}

static void scrape(void *argument)
{
    struct scrape_request *request = argument;
    request->telemetry = exporter_scrape(request->url, &request->stop);
}

static void start_scrape(struct gpu_poller *poller)
{
    const char *url =
        run_config_text(monitor_config(poller->env.monitor), SETTING_GPU_EXPORTER_URL);
    if (!url || task_is_busy(poller->scraping))
        return;
    free(poller->request.url);
    poller->request.url = xstrdup(url);
    task_start(poller->scraping, scrape, &poller->request);
}

/* An exporter gives an empty page while it reloads, so one failure is tried again. */
static void on_scraped(void *context, bool ended UNUSED)
{
    struct gpu_poller *poller = context;
    const char *url =
        run_config_text(monitor_config(poller->env.monitor), SETTING_GPU_EXPORTER_URL);
    bool is_first_failure =
        !poller->request.telemetry.gpu_count && poller->scraped.gpu_count && !poller->will_retry;

    poller->will_retry = is_first_failure || !url || strcmp(url, poller->request.url) != 0;
    if (poller->will_retry) {
        telemetry_clear(&poller->request.telemetry);
        return;
    }
    telemetry_clear(&poller->scraped);
    poller->scraped = poller->request.telemetry;
    poller->request.telemetry = (struct telemetry){0};
    poller->has_scraped = true;
    prober_judge_metrics(poller->prober, &poller->scraped);
    poller->env.settle(poller->env.context);
}

void gpu_poller_tick(struct gpu_poller *poller)
{
    const struct run_config *config = monitor_config(poller->env.monitor);
    int64_t now_ms = loop_now_ms(poller->env.loop);
    if (now_ms >= poller->due_ms || poller->will_retry)
        start_scrape(poller);
    if (now_ms < poller->due_ms)
        return;

    poller->due_ms =
        now_ms + settings_duration_ms(&config->settings, SETTING_GPU_INTERVAL) - EARLY_MS;
    struct measure_request request = probe_measure_request(config);
    request.performance |= request.whole && run_config_flag(config, SETTING_GPU_EXPORT);
    request.users = gpu_owners_need_processes(config);
    prober_request_metrics(poller->prober, request, on_measured, poller);
}

void gpu_poller_configure(struct gpu_poller *poller)
{
    telemetry_clear(&poller->scraped);
    poller->has_scraped = false;
    prober_forget_metrics(poller->prober);
    poller->due_ms = 0;
    gpu_poller_tick(poller);
}

bool gpu_poller_awaits_exporter(const struct gpu_poller *poller)
{
    return monitor_config(poller->env.monitor)->policy.scrapes && !poller->has_scraped;
}

/* Adds each GPU's last error code in this boot, which an exporter also has as a field. */
static void add_last_errors(struct telemetry *telemetry, const struct node_state *state)
{
    for (size_t i = 0; i < telemetry->gpu_count; i++) {
        struct gpu_metrics *gpu = &telemetry->gpus[i];
        struct fault_key key = fault_key_at(RULE_GPU_LOST, &gpu->pci, 0);
        const struct fault *last = NULL;
        for (size_t j = 0; j < state->fault_count; j++) {
            const struct fault *fault = state->faults[j];
            if (fault->key.code && !fault->key.drill && fault->boot == state->boot &&
                strcmp(fault->key.subject, key.subject) == 0 &&
                (!last || fault->last_ms >= last->last_ms))
                last = fault;
        }
        gpu_metrics_put(gpu,
                        (struct metric){FIELD_LAST_ERROR, METRIC_READ, last ? last->key.code : 0});
    }
}

void gpu_poller_export(const struct gpu_poller *poller, FILE *out)
{
    const struct run_config *config = monitor_config(poller->env.monitor);
    if (!run_config_flag(config, SETTING_GPU_EXPORT))
        return;
    AUTO(telemetry_clear) struct telemetry now = current_metrics(poller);
    AUTO(holdings_clear) struct holdings holdings = gpu_owners_list(&poller->owners);
    add_last_errors(&now, monitor_state(poller->env.monitor));
    show_series(out, &(struct series_page){
                         config->node, prober_driver_version(poller->prober), &now, &holdings,
                         config->policy.profile,
                         (size_t)settings_number(&config->settings, SETTING_GPU_MAX_SERIES)});
}

json_t *gpu_poller_answer(const struct gpu_poller *poller)
{
    AUTO(telemetry_clear) struct telemetry now = current_metrics(poller);
    AUTO(holdings_clear) struct holdings holdings = gpu_owners_list(&poller->owners);
    AUTO(node_report_clear) struct node_report node = {0};
    monitor_node_report(poller->env.monitor, &node);
    json_t *answer = gpus_json(&node, &now, &holdings);
    json_object_set_new(answer, "usage",
                        json_pack("{so sO}", "open", usage_totals_records(&poller->totals),
                                  "unsaved", poller->unsaved));
    return answer;
}

struct gpu_poller *gpu_poller_new(struct actor_env env, struct prober *prober)
{
    struct gpu_poller *poller = xcalloc(1, sizeof *poller);
    *poller = (struct gpu_poller){env,
                                  prober,
                                  prober_measurement(prober),
                                  .scraping = task_new(env.loop->base, on_scraped, poller),
                                  .owners = {env.monitor, on_owners, poller},
                                  .unsaved = json_array()};
    gpu_owners_start(&poller->owners, env.loop->base, &poller->measured->use);
    return poller;
}

void gpu_poller_stop(struct gpu_poller *poller)
{
    poller->request.stop = poller->stopped = true;
    close_usage_records(poller, &(struct holdings){0});
}

void gpu_poller_free(struct gpu_poller *poller)
{
    poller->request.stop = true;
    task_free(poller->scraping);
    gpu_owners_stop(&poller->owners);
    usage_totals_clear(&poller->totals);
    json_decref(poller->unsaved);
    telemetry_clear(&poller->request.telemetry);
    telemetry_clear(&poller->scraped);
    free(poller->request.url);
    free(poller);
}
