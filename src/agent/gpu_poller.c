/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/gpu_poller.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/json_path.h"
#include "engine/inspection.h"
#include "read/nvidia/exporter.h"
#include "show/series.h"
#include "usage/gpu_owners.h"
#include "usage/show_gpus.h"
#include "usage/totals.h"

enum {
    EARLY_MS = 500,         /* ticks come a second or two apart, and must not miss by a hair */
    STALE_SLACK_MS = 10000, /* beyond two intervals, for a slow round */
    UNSAVED_MAX = 64,
};

/* The thread's while the task is busy. */
struct errand {
    char *url;
    atomic_bool stop;
    struct telemetry telemetry;
};

struct meter {
    struct keeper *keeper;
    struct prober *prober;
    void (*changed)(void *context);
    void *context;
    int64_t due_ms, measured_ms;
    unsigned serial;
    bool stopped;

    struct task *scraping;
    struct errand errand;
    struct telemetry scraped;
    bool has_scraped, will_retry;

    struct owners owners;
    struct ledger ledger;
    json_t *unsaved; /* records that have left the ledger, and may not be in the history yet */
};

static int64_t patience_ms(const struct meter *meter)
{
    return 2 * settings_duration_ms(&meter->keeper->site->settings, SETTING_GPU_INTERVAL) +
           STALE_SLACK_MS;
}

/* All that is known of the GPUs now. Release it with telemetry_clear(). */
static struct telemetry view(const struct meter *meter)
{
    bool is_fresh = clock_uptime_ms() - meter->measured_ms <= patience_ms(meter);
    return telemetry_join(is_fresh ? &meter->prober->measured.telemetry : &(struct telemetry){0},
                          &meter->scraped);
}

static void settle_accounts(struct meter *meter, const struct holdings *holdings)
{
    json_auto_t *records = ledger_settle(&meter->ledger, meter->keeper->state, holdings);
    for (size_t i = 0; i < json_array_size(records); i++) {
        json_t *record = json_array_get(records, i);
        AUTO_FREE char *message = xasprintf("how the GPUs served %s", tree_text(record, "subject"));
        keeper_announce(meter->keeper, USAGE_EVENT, STATUS_HEALTHY, message, json_incref(record));
    }
    json_array_extend(meter->unsaved, records);
    while (json_array_size(meter->unsaved) > UNSAVED_MAX)
        json_array_remove(meter->unsaved, 0);
}

void meter_note_saved(struct meter *meter)
{
    json_array_clear(meter->unsaved);
}

static void on_owners(void *context)
{
    struct meter *meter = context;
    AUTO(holdings_clear) struct holdings holdings = owners_list(&meter->owners);
    if (!meter->stopped)
        settle_accounts(meter, &holdings);
}

static void on_measured(void *context)
{
    struct meter *meter = context;
    meter->measured_ms = clock_uptime_ms();
    if (!meter->keeper->site->policy.scrapes) {
        meter->prober->judged = &meter->prober->measured.telemetry;
        prober_judge_metrics(meter->prober);
    }

    AUTO(telemetry_clear) struct telemetry now = view(meter);
    ledger_read(&meter->ledger, meter->keeper->state, &now, patience_ms(meter));
    owners_refresh(&meter->owners);
    on_owners(meter);
}

static void scrape(void *argument)
{
    struct errand *errand = argument;
    errand->telemetry = exporter_scrape(errand->url, &errand->stop);
}

static void start_scrape(struct meter *meter)
{
    const char *url = site_text(meter->keeper->site, SETTING_GPU_EXPORTER_URL);
    if (!url || task_is_busy(meter->scraping))
        return;
    free(meter->errand.url);
    meter->errand.url = xstrdup(url);
    task_start(meter->scraping, scrape, &meter->errand);
}

/* An exporter gives an empty page while it reloads, so one failure is tried again. */
static void on_scraped(void *context, bool ended UNUSED)
{
    struct meter *meter = context;
    const char *url = site_text(meter->keeper->site, SETTING_GPU_EXPORTER_URL);
    bool is_first_failure =
        !meter->errand.telemetry.gpu_count && meter->scraped.gpu_count && !meter->will_retry;

    meter->will_retry = is_first_failure || !url || strcmp(url, meter->errand.url) != 0;
    if (meter->will_retry) {
        telemetry_clear(&meter->errand.telemetry);
        return;
    }
    telemetry_clear(&meter->scraped);
    meter->scraped = meter->errand.telemetry;
    meter->errand.telemetry = (struct telemetry){0};
    meter->has_scraped = true;
    meter->prober->judged = &meter->scraped;
    prober_judge_metrics(meter->prober);
    meter->changed(meter->context);
}

void meter_tick(struct meter *meter)
{
    const struct site *site = meter->keeper->site;
    int64_t now_ms = clock_uptime_ms();
    if (now_ms >= meter->due_ms || meter->will_retry)
        start_scrape(meter);
    if (now_ms < meter->due_ms)
        return;

    meter->due_ms = now_ms + settings_duration_ms(&site->settings, SETTING_GPU_INTERVAL) - EARLY_MS;
    if (meter->prober->measure.serial)
        return;
    struct measure_request request = inspection_request(site);
    request.serial = meter->serial = meter->serial % UINT16_MAX + 1;
    request.performance |= request.whole && site_flag(site, SETTING_GPU_EXPORT);
    request.users = owners_want_users(site);
    meter->prober->measure = request;
}

void meter_take_up(struct meter *meter)
{
    telemetry_clear(&meter->scraped);
    meter->has_scraped = false;
    meter->prober->judged = NULL;
    meter->prober->measure.serial = 0;
    meter->due_ms = 0;
    meter_tick(meter);
}

bool meter_awaits_exporter(const struct meter *meter)
{
    return meter->keeper->site->policy.scrapes && !meter->has_scraped;
}

/* The last Xid of this boot, as an exporter's field would have it. */
static void add_last_xids(struct telemetry *telemetry, const struct node_state *state)
{
    for (size_t i = 0; i < telemetry->gpu_count; i++) {
        struct gpu_metrics *gpu = &telemetry->gpus[i];
        struct fault_key key = fault_key_at(RULE_XID, &gpu->pci, 0);
        const struct fault *last = NULL;
        for (size_t j = 0; j < state->fault_count; j++) {
            const struct fault *fault = state->faults[j];
            if (fault->key.code && !fault->key.drill && fault->boot == state->boot &&
                strcmp(fault->key.subject, key.subject) == 0 &&
                (!last || fault->last_ms >= last->last_ms))
                last = fault;
        }
        gpu_metrics_put(gpu, (struct metric){FIELD_XID, METRIC_READ, last ? last->key.code : 0});
    }
}

void meter_export(const struct meter *meter, FILE *out)
{
    const struct site *site = meter->keeper->site;
    if (!site_flag(site, SETTING_GPU_EXPORT))
        return;
    AUTO(telemetry_clear) struct telemetry now = view(meter);
    AUTO(holdings_clear) struct holdings holdings = owners_list(&meter->owners);
    add_last_xids(&now, meter->keeper->state);
    show_series(out, &(struct series_page){
                         site->node, meter->prober->survey.driver.version, &now, &holdings,
                         site->policy.profile,
                         (size_t)settings_number(&site->settings, SETTING_GPU_MAX_SERIES)});
}

json_t *meter_answer(const struct meter *meter)
{
    AUTO(telemetry_clear) struct telemetry now = view(meter);
    AUTO(holdings_clear) struct holdings holdings = owners_list(&meter->owners);
    AUTO(node_report_clear) struct node_report node = {0};
    keeper_node_report(meter->keeper, &node);
    json_t *answer = gpus_json(&node, &now, &holdings);
    json_object_set_new(
        answer, "usage",
        json_pack("{so sO}", "open", ledger_records(&meter->ledger), "unsaved", meter->unsaved));
    return answer;
}

struct meter *meter_new(struct prober *prober, void (*changed)(void *context), void *context)
{
    struct meter *meter = xcalloc(1, sizeof *meter);
    *meter = (struct meter){prober->keeper,
                            prober,
                            changed,
                            context,
                            .scraping = task_new(prober->base, on_scraped, meter),
                            .owners = {prober->keeper, on_owners, meter},
                            .unsaved = json_array()};
    owners_start(&meter->owners, prober->base, &prober->measured.use);
    prober->after_measure = on_measured;
    prober->measure_context = meter;
    return meter;
}

void meter_stop(struct meter *meter)
{
    meter->errand.stop = meter->stopped = true;
    settle_accounts(meter, &(struct holdings){0});
}

void meter_free(struct meter *meter)
{
    meter->errand.stop = true;
    task_free(meter->scraping);
    owners_stop(&meter->owners);
    ledger_clear(&meter->ledger);
    json_decref(meter->unsaved);
    telemetry_clear(&meter->errand.telemetry);
    telemetry_clear(&meter->scraped);
    free(meter->errand.url);
    free(meter);
}
