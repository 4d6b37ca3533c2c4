/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/gpu_poller.h"

#include <math.h>
#include <stdlib.h>

#include "base/json_path.h"
#include "read/gpu/exporter.h"
#include "show/metrics.h"
#include "usage/gpu_owners.h"
#include "usage/show_gpus.h"
#include "usage/totals.h"

enum {
    EARLY_MS = 500,         /* so that a tick that is slightly early still starts it */
    STALE_SLACK_MS = 10000, /* beyond two intervals, for a slow round */
    UNSAVED_MAX = 64,
};

/* Only the thread may use it while the task is busy. */
struct scrape_request {
    char *url;
    atomic_bool stop;
    struct telemetry telemetry;
};

struct gpu_poller {
    struct monitor *monitor;
    struct prober *prober;
    const struct measurement *measured; /* the prober updates it */
    void (*changed)(void *context);
    void *context;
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

static int64_t max_age_ms(const struct gpu_poller *gpu_poller)
{
    return 2 * settings_duration_ms(&monitor_config(gpu_poller->monitor)->settings,
                                    SETTING_GPU_INTERVAL) +
           STALE_SLACK_MS;
}

/* All that is known of the GPUs now. Release it with telemetry_clear(). */
static struct telemetry current_metrics(const struct gpu_poller *gpu_poller)
{
    bool is_fresh = monitor_clock(gpu_poller->monitor)->uptime_ms() - gpu_poller->measured_ms <=
                    max_age_ms(gpu_poller);
    return telemetry_join(is_fresh ? &gpu_poller->measured->telemetry : &(struct telemetry){0},
                          &gpu_poller->scraped);
}

static void close_usage_records(struct gpu_poller *gpu_poller, const struct holdings *holdings)
{
    json_auto_t *records =
        usage_totals_set_owners(&gpu_poller->totals, monitor_state(gpu_poller->monitor), holdings);
    for (size_t i = 0; i < json_array_size(records); i++) {
        json_t *record = json_array_get(records, i);
        AUTO_FREE char *message =
            xasprintf("how the GPUs served %s", json_path_text(record, "subject"));
        monitor_announce(gpu_poller->monitor, USAGE_EVENT, STATUS_HEALTHY, message,
                         json_incref(record));
    }
    json_array_extend(gpu_poller->unsaved, records);
    while (json_array_size(gpu_poller->unsaved) > UNSAVED_MAX)
        json_array_remove(gpu_poller->unsaved, 0);
}

void gpu_poller_note_saved(struct gpu_poller *gpu_poller)
{
    json_array_clear(gpu_poller->unsaved);
}

static void on_owners(void *context)
{
    struct gpu_poller *gpu_poller = context;
    AUTO(holdings_clear) struct holdings holdings = gpu_owners_list(&gpu_poller->owners);
    if (!gpu_poller->stopped)
        close_usage_records(gpu_poller, &holdings);
}

static void on_measured(void *context)
{
    struct gpu_poller *gpu_poller = context;
    gpu_poller->measured_ms = monitor_clock(gpu_poller->monitor)->uptime_ms();
    if (!monitor_config(gpu_poller->monitor)->policy.scrapes)
        prober_judge_metrics(gpu_poller->prober, &gpu_poller->measured->telemetry);

    AUTO(telemetry_clear) struct telemetry now = current_metrics(gpu_poller);
    usage_totals_read(&gpu_poller->totals, monitor_state(gpu_poller->monitor), &now,
                      max_age_ms(gpu_poller));
    gpu_owners_refresh(&gpu_poller->owners);
    on_owners(gpu_poller);
}

static void scrape(void *argument)
{
    struct scrape_request *request = argument;
    request->telemetry = exporter_scrape(request->url, &request->stop);
}

static void start_scrape(struct gpu_poller *gpu_poller)
{
    const char *url =
        run_config_text(monitor_config(gpu_poller->monitor), SETTING_GPU_EXPORTER_URL);
    if (!url || task_is_busy(gpu_poller->scraping))
        return;
    free(gpu_poller->request.url);
    gpu_poller->request.url = xstrdup(url);
    task_start(gpu_poller->scraping, scrape, &gpu_poller->request);
}

/* An exporter gives an empty page while it reloads, so one failure is tried again. */
static void on_scraped(void *context, bool ended UNUSED)
{
    struct gpu_poller *gpu_poller = context;
    const char *url =
        run_config_text(monitor_config(gpu_poller->monitor), SETTING_GPU_EXPORTER_URL);
    bool is_first_failure = !gpu_poller->request.telemetry.gpu_count &&
                            gpu_poller->scraped.gpu_count && !gpu_poller->will_retry;

    gpu_poller->will_retry = is_first_failure || !url || strcmp(url, gpu_poller->request.url) != 0;
    if (gpu_poller->will_retry) {
        telemetry_clear(&gpu_poller->request.telemetry);
        return;
    }
    telemetry_clear(&gpu_poller->scraped);
    gpu_poller->scraped = gpu_poller->request.telemetry;
    gpu_poller->request.telemetry = (struct telemetry){0};
    gpu_poller->has_scraped = true;
    prober_judge_metrics(gpu_poller->prober, &gpu_poller->scraped);
    gpu_poller->changed(gpu_poller->context);
}

void gpu_poller_tick(struct gpu_poller *gpu_poller)
{
    const struct run_config *config = monitor_config(gpu_poller->monitor);
    int64_t now_ms = monitor_clock(gpu_poller->monitor)->uptime_ms();
    if (now_ms >= gpu_poller->due_ms || gpu_poller->will_retry)
        start_scrape(gpu_poller);
    if (now_ms < gpu_poller->due_ms)
        return;

    gpu_poller->due_ms =
        now_ms + settings_duration_ms(&config->settings, SETTING_GPU_INTERVAL) - EARLY_MS;
    struct measure_request request = probe_measure_request(config);
    request.performance |= request.whole && run_config_flag(config, SETTING_GPU_EXPORT);
    request.users = gpu_owners_need_processes(config);
    prober_request_metrics(gpu_poller->prober, request, on_measured, gpu_poller);
}

void gpu_poller_configure(struct gpu_poller *gpu_poller)
{
    telemetry_clear(&gpu_poller->scraped);
    gpu_poller->has_scraped = false;
    prober_forget_metrics(gpu_poller->prober);
    gpu_poller->due_ms = 0;
    gpu_poller_tick(gpu_poller);
}

bool gpu_poller_awaits_exporter(const struct gpu_poller *gpu_poller)
{
    return monitor_config(gpu_poller->monitor)->policy.scrapes && !gpu_poller->has_scraped;
}

/* The last error code of this boot, as an exporter's field would have it. */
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

void gpu_poller_export(const struct gpu_poller *gpu_poller, FILE *out)
{
    const struct run_config *config = monitor_config(gpu_poller->monitor);
    if (!run_config_flag(config, SETTING_GPU_EXPORT))
        return;
    AUTO(telemetry_clear) struct telemetry now = current_metrics(gpu_poller);
    AUTO(holdings_clear) struct holdings holdings = gpu_owners_list(&gpu_poller->owners);
    add_last_errors(&now, monitor_state(gpu_poller->monitor));
    show_series(out, &(struct series_page){
                         config->node, prober_driver_version(gpu_poller->prober), &now, &holdings,
                         config->policy.profile,
                         (size_t)settings_number(&config->settings, SETTING_GPU_MAX_SERIES)});
}

json_t *gpu_poller_answer(const struct gpu_poller *gpu_poller)
{
    AUTO(telemetry_clear) struct telemetry now = current_metrics(gpu_poller);
    AUTO(holdings_clear) struct holdings holdings = gpu_owners_list(&gpu_poller->owners);
    AUTO(node_report_clear) struct node_report node = {0};
    monitor_node_report(gpu_poller->monitor, &node);
    json_t *answer = gpus_json(&node, &now, &holdings);
    json_object_set_new(answer, "usage",
                        json_pack("{so sO}", "open", usage_totals_records(&gpu_poller->totals),
                                  "unsaved", gpu_poller->unsaved));
    return answer;
}

struct gpu_poller *gpu_poller_new(const struct loop *loop, struct monitor *monitor,
                                  struct prober *prober, void (*changed)(void *context),
                                  void *context)
{
    struct gpu_poller *gpu_poller = xcalloc(1, sizeof *gpu_poller);
    *gpu_poller = (struct gpu_poller){monitor,
                                      prober,
                                      prober_measurement(prober),
                                      changed,
                                      context,
                                      .scraping = task_new(loop->base, on_scraped, gpu_poller),
                                      .owners = {monitor, on_owners, gpu_poller},
                                      .unsaved = json_array()};
    gpu_owners_start(&gpu_poller->owners, loop->base, &gpu_poller->measured->use);
    return gpu_poller;
}

void gpu_poller_stop(struct gpu_poller *gpu_poller)
{
    gpu_poller->request.stop = gpu_poller->stopped = true;
    close_usage_records(gpu_poller, &(struct holdings){0});
}

void gpu_poller_free(struct gpu_poller *gpu_poller)
{
    gpu_poller->request.stop = true;
    task_free(gpu_poller->scraping);
    gpu_owners_stop(&gpu_poller->owners);
    usage_totals_clear(&gpu_poller->totals);
    json_decref(gpu_poller->unsaved);
    telemetry_clear(&gpu_poller->request.telemetry);
    telemetry_clear(&gpu_poller->scraped);
    free(gpu_poller->request.url);
    free(gpu_poller);
}
