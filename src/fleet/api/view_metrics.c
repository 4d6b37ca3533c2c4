/* SPDX-License-Identifier: Apache-2.0 */
/* view_metrics: serves the event metrics as JSON, and the /metrics page for Prometheus. */
#include <math.h>

#include "events/dashboard.h"
#include "fleet/api/nodes.h"
#include "fleet/ingest/rollups.h"
#include "show/metrics.h"

int view_metrics(const struct query *query, FILE *out, struct error *err UNUSED)
{
    AUTO(tally_clear) struct tally tally = {0};
    bool complete = rollups_read(query, &tally);
    json_auto_t *answer = dashboard_json(&tally);
    json_object_set_new(answer, "complete", json_boolean(complete));
    json_dumpf(answer, out, JSON_COMPACT | JSON_REAL_PRECISION(15));
    fputc('\n', out);
    return 0;
}

static void write_cluster_metrics(struct metrics_page *page, const struct query *query)
{
    AUTO(nodes_clear) struct nodes nodes = nodes_load(query);
    struct fleet_count count = nodes_count(&nodes, query->fleet->config.policy.budget);
    const struct {
        const char *name, *help;
        size_t value;
    } gauges[] = {
        {"nodes_in_service", "Nodes that are neither silent nor taken out.", count.in_service},
        {"gpus", "GPUs of the nodes that are not gone.", count.gpus},
        {"gpus_in_service", "GPUs of the nodes in service.", count.gpus_in_service},
        {"budget_limit", "Nodes that inferred findings may take out.", count.budget},
        {"budget_used", "Nodes taken out by inferred findings.",
         count.by_removal[REMOVAL_INFERRED]},
        {"held_back", "Nodes that the budget holds back.", count.by_removal[REMOVAL_HELD_BACK]},
    };
    for (size_t i = 0; i < ARRAY_LEN(gauges); i++) {
        metrics_begin(page, gauges[i].name, gauges[i].help);
        metrics_put(page, (double)gauges[i].value, NULL);
    }
    metrics_begin(page, "nodes", "Nodes that are not gone, by status.");
    for (enum status status = 0; status < STATUS_COUNT; status++)
        metrics_put(page, (double)count.by_status[status], "status", status_names[status], NULL);
    metrics_begin(page, "node_silent", "1 for each node that has missed three heartbeats.");
    for (size_t i = 0; i < nodes.count; i++)
        if (nodes.items[i].silent)
            metrics_put(page, 1, "cluster", nodes.items[i].cluster, "node", nodes.items[i].name,
                        NULL);
}

static void write_event_metrics(struct metrics_page *page, const struct query *query)
{
    const struct metric_set *set = &query->fleet->metrics;
    AUTO(tally_clear) struct tally tally = {0};
    rollups_read(query, &tally);
    metrics_begin(page, "event_metric", "Each metric's statistic over the last five minutes.");
    for (size_t i = 0; i < set->count; i++) {
        double value = bucket_value(&tally.totals[i], set->items[i].row.statistic);
        if (!isnan(value))
            metrics_put(page, value, "metric", set->items[i].row.name, NULL);
    }
}

int view_prometheus(const struct query *query, FILE *out, struct error *err UNUSED)
{
    static const char *const outcomes[INGEST_RESULTS] = {"accepted", "duplicate", "rejected"};
    struct metrics_page page = {out, "sickbay_fleet"};
    write_cluster_metrics(&page, query);
    write_event_metrics(&page, query);
    metrics_begin(&page, "lines_total", "Lines that this replica has received.");
    for (size_t i = 0; i < INGEST_RESULTS; i++)
        metrics_put(&page, (double)query->fleet->lines[i], "outcome", outcomes[i], NULL);
    metrics_begin(&page, "refusals_total", "Requests that this replica could not serve.");
    metrics_put(&page, (double)query->fleet->refusals, NULL);
    return 0;
}
