/* SPDX-License-Identifier: Apache-2.0 */
/* view_repairs: serves the machines and GPUs that fail repeatedly. */
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/json_path.h"
#include "base/text.h"
#include "fleet/api/nodes.h"
#include "fleet/ingest/faults.h"

enum {
    ROWS_LISTED = 200,
    CAUSES_LISTED = 8,
};

struct failure_stats {
    char *key;
    const struct node_row *node; /* where it last failed */
    const struct node_row *current_node;
    struct downtime downtime; /* on current_node only */
    json_int_t outages, machines;
    double gpu_hours;
    int64_t last_ms;
    int remedy;
    json_t *causes;   /* as the keys of an object */
    char *uuid, *pci; /* only for a GPU */
    bool has_serial;
};

/* When a GPU takes a node out, the hours of all the node's GPUs count as lost by that GPU. */
static struct failure_stats *add_fault(struct map *by_key, const char *key,
                                       const struct node_row *node, const struct fault_walk *walk)
{
    struct failure_stats *stats = map_get(by_key, span_of(key));
    if (!stats) {
        stats = xcalloc(1, sizeof *stats);
        stats->key = xstrdup(key);
        stats->causes = json_object();
        map_add(by_key, stats->key, stats);
    }
    if (stats->current_node != node) {
        stats->current_node = node;
        stats->downtime = (struct downtime){0};
        stats->machines++;
    }
    if (walk->start_ms >= stats->last_ms) {
        stats->last_ms = walk->start_ms;
        stats->node = node;
    }
    struct loss loss = downtime_add(&stats->downtime, walk);
    stats->outages += loss.is_new_outage;
    stats->gpu_hours += loss.hours * (double)node->gpus;
    stats->remedy = MAX(stats->remedy, text_index(remedy_names, walk->remedy));
    if (json_object_size(stats->causes) < CAUSES_LISTED)
        json_object_set_new(stats->causes, walk->cause, json_true());
    return stats;
}

static void add_gpu_fault(struct map *gpus, const struct node_row *node,
                          const struct fault_walk *walk)
{
    struct failure_stats *gpu =
        add_fault(gpus, *walk->serial ? walk->serial : walk->uuid, node, walk);
    if (gpu->last_ms != walk->start_ms)
        return;
    free(gpu->uuid);
    free(gpu->pci);
    gpu->uuid = xstrdup(walk->uuid);
    gpu->pci = xstrdup(walk->subject + strlen("gpu/"));
    gpu->has_serial = *walk->serial;
}

static int compare_stats(const void *left, const void *right)
{
    const struct failure_stats *a = *(struct failure_stats *const *)left,
                               *b = *(struct failure_stats *const *)right;
    if (a->outages != b->outages)
        return a->outages < b->outages ? 1 : -1;
    if (a->gpu_hours != b->gpu_hours)
        return a->gpu_hours < b->gpu_hours ? 1 : -1;
    return strcmp(a->key, b->key);
}

static json_t *stats_json(const struct failure_stats *stats)
{
    json_t *item = node_json(stats->node);
    // clang-format off
    json_object_update_new(item, json_pack("{sb sI sf so so ss}",
        "gone", stats->node->gone,
        "outages", stats->outages,
        "gpu_hours", stats->gpu_hours,
        "last", time_or_null(stats->last_ms),
        "causes", keys_of(stats->causes),
        "remedy", remedy_names[stats->remedy]));
    if (stats->pci)
        json_object_update_new(item, json_pack("{ss? so ss sI}",
            "serial", stats->has_serial ? stats->key : NULL,
            "uuid", text_or_null(stats->uuid),
            "pci", stats->pci,
            "machines", stats->machines));
    // clang-format on
    return item;
}

static json_t *ranking_json(const struct map *by_key, uint64_t minimum)
{
    AUTO_FREE struct failure_stats **ranking =
        xcalloc(by_key->count + 1, sizeof(struct failure_stats *));
    for (size_t i = 0, position = 0; i < by_key->count; i++)
        ranking[i] = map_next(by_key, &position);
    qsort(ranking, by_key->count, sizeof(struct failure_stats *), compare_stats);

    json_t *list = json_array();
    for (size_t i = 0; i < MIN(by_key->count, ROWS_LISTED); i++)
        if ((uint64_t)ranking[i]->outages >= minimum)
            json_array_append_new(list, stats_json(ranking[i]));
    return list;
}

static void stats_clear(struct map *by_key)
{
    struct failure_stats *stats;
    for (size_t position = 0; (stats = map_next(by_key, &position)); free(stats)) {
        json_decref(stats->causes);
        free(stats->key);
        free(stats->uuid);
        free(stats->pci);
    }
    map_clear(by_key);
}

int view_repairs(const struct query *query, FILE *out, struct error *err)
{
    uint64_t minimum = 2;
    const char *typed = json_path_text(query->parameters, "min");
    if (*typed && !span_to_number(span_of(typed), &minimum))
        return error_set(err, -EINVAL, "min: \"%.40s\" is not a number", typed);

    AUTO(nodes_clear) struct nodes nodes = nodes_load(query);
    AUTO(stats_clear) struct map machines = {0}, gpus = {0};
    const struct node_row *node = NULL;
    for (struct fault_walk walk = faults_walk(query); faults_next(&walk);) {
        if (walk.is_new_machine)
            node = nodes_find(&nodes, walk.cluster.text, walk.machine.text);
        if (node)
            add_fault(&machines, node->key, node, &walk);
        if (node && (*walk.serial || *walk.uuid))
            add_gpu_fault(&gpus, node, &walk);
    }
    query_answer(query,
                 json_pack("{so so}", "nodes", ranking_json(&machines, minimum), "gpus",
                           ranking_json(&gpus, minimum)),
                 out);
    return 0;
}
