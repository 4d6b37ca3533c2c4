/* SPDX-License-Identifier: Apache-2.0 */
/* view_overview: serves the node counts, the nodes that need attention, and the lost hours. */
#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/json_path.h"
#include "base/text.h"
#include "fleet/api/nodes.h"
#include "fleet/ingest/faults.h"

enum {
    ATTENTION_LISTED = 100,
    CAUSES_LISTED = 100,
};

static json_t *clusters_json(struct sql *db)
{
    json_t *clusters = json_array();
    sql_query(
        db, SQL("SELECT DISTINCT cluster FROM nodes ORDER BY cluster LIMIT $1", SQL_INTEGER(1000)));
    while (sql_next(db))
        json_array_append_new(clusters, json_string(sql_text(db, 0)));
    return clusters;
}

static json_t *counts_json(const struct fleet_count *count)
{
    json_t *counts = json_pack("{sI sI sI}", "total", (json_int_t)count->nodes, "in_service",
                               (json_int_t)count->in_service, "gone", (json_int_t)count->gone);
    for (enum status status = 0; status < STATUS_COUNT; status++)
        json_object_set_new(counts, status_names[status],
                            json_integer((json_int_t)count->by_status[status]));
    return counts;
}

static json_t *map_json(const struct nodes *nodes)
{
    static const char letters[] = {[STATUS_HEALTHY] = 'h',
                                   [STATUS_DEGRADED] = 'd',
                                   [STATUS_UNKNOWN] = '?',
                                   [STATUS_UNHEALTHY] = 'X'};
    AUTO_FREE char *statuses = xcalloc(nodes->count + 1, 1);
    json_t *names = json_array();
    for (size_t i = 0; i < nodes->count; i++) {
        if (nodes->items[i].gone)
            continue;
        statuses[json_array_size(names)] = letters[nodes->items[i].status];
        json_array_append_new(names, json_string(nodes->items[i].name));
    }
    return json_pack("{so ss}", "names", names, "statuses", statuses);
}

/* Returns NULL if the node needs no attention. */
static json_t *attention_json(const struct node_row *node)
{
    if (node->gone)
        return NULL;
    if (!node->silent)
        return json_loads(node->attention, 0, NULL);
    return json_pack("{ss sn ss sn ss so}", "why", "silent", "rule", "summary",
                     "its agent has gone silent", "remedy", "next_step",
                     "See whether the node is up, and sickbayd can reach this server.", "since",
                     time_or_null(node->heard_ms));
}

struct attention {
    const struct node_row *node;
    int urgency;
    struct time_text since;
};

static int compare_attention(const void *left, const void *right)
{
    const struct attention *a = left, *b = right;
    return (a->urgency - b->urgency ?: strcmp(a->since.text, b->since.text))
               ?: (a->node > b->node) - (a->node < b->node);
}

static json_t *attention_list_json(const struct nodes *nodes, size_t *out_total)
{
    static const char *const by_urgency[] = {"remedy", "held-back", "silent", "blind",
                                             "drill",  "repair",    NULL};
    AUTO_FREE struct attention *items = xcalloc(nodes->count + 1, sizeof *items);
    size_t count = 0;
    for (size_t i = 0; i < nodes->count; i++) {
        json_auto_t *json = attention_json(&nodes->items[i]);
        if (!json)
            continue;
        struct attention *attention = &items[count++];
        *attention = (struct attention){&nodes->items[i],
                                        text_index(by_urgency, json_path_text(json, "why"))};
        text_copy(attention->since.text, sizeof attention->since.text,
                  span_of(json_path_text(json, "since")));
    }
    qsort(items, count, sizeof *items, compare_attention);

    json_t *list = json_array();
    for (size_t i = 0; i < MIN(count, ATTENTION_LISTED); i++) {
        const struct node_row *node = items[i].node;
        json_t *item = node_json(node);
        json_object_update_new(item, attention_json(node));
        json_array_append_new(list, item);
    }
    *out_total = count;
    return list;
}

struct cause {
    char *name;
    double gpu_hours, node_hours;
    json_int_t outages;
};

static int compare_causes(const void *left, const void *right)
{
    const struct cause *a = left, *b = right;
    if (a->gpu_hours != b->gpu_hours)
        return a->gpu_hours < b->gpu_hours ? 1 : -1;
    if (a->node_hours != b->node_hours)
        return a->node_hours < b->node_hours ? 1 : -1;
    return strcmp(a->name, b->name);
}

static void add_up_losses(const struct query *query, const struct nodes *nodes, struct map *causes)
{
    struct fault_walk walk = faults_walk(query);
    size_t gpus = 0;
    while (faults_next(&walk)) {
        if (walk.is_new_machine) {
            const struct node_row *node = nodes_find(nodes, walk.cluster.text, walk.machine.text);
            gpus = node ? node->gpus : 0;
        }
        if (walk.loss.hours == 0)
            continue;
        struct cause *cause = map_get(causes, span_of(walk.cause));
        if (!cause) {
            cause = xcalloc(1, sizeof *cause);
            cause->name = xstrdup(walk.cause);
            map_add(causes, cause->name, cause);
        }
        cause->node_hours += walk.loss.hours;
        cause->gpu_hours += walk.loss.hours * (double)gpus;
        cause->outages += walk.loss.is_new_outage;
    }
}

static json_t *lost_json(const struct query *query, const struct nodes *nodes)
{
    AUTO(map_clear) struct map by_name = {0};
    add_up_losses(query, nodes, &by_name);

    AUTO_FREE struct cause *causes = xcalloc(by_name.count + 1, sizeof *causes);
    struct cause *cause, all = {0};
    for (size_t i = 0, position = 0; (cause = map_next(&by_name, &position)); free(cause))
        causes[i++] = *cause;
    qsort(causes, by_name.count, sizeof *causes, compare_causes);

    json_t *list = json_array();
    for (cause = causes; cause < causes + by_name.count; free(cause++->name)) {
        all.gpu_hours += cause->gpu_hours;
        all.node_hours += cause->node_hours;
        if (json_array_size(list) < CAUSES_LISTED)
            json_array_append_new(list, json_pack("{ss sf sf sI}", "cause", cause->name,
                                                  "gpu_hours", cause->gpu_hours, "node_hours",
                                                  cause->node_hours, "outages", cause->outages));
    }
    return json_pack("{sf sf so}", "gpu_hours", all.gpu_hours, "node_hours", all.node_hours,
                     "causes", list);
}

int view_overview(const struct query *query, FILE *out, struct error *err UNUSED)
{
    AUTO(nodes_clear) struct nodes nodes = nodes_load(query);
    struct fleet_count count = nodes_count(&nodes, query->fleet->config.policy.budget);
    size_t attention_total = 0;
    json_t *attention = attention_list_json(&nodes, &attention_total);
    // clang-format off
    query_answer(query, json_pack("{so so s{sI sI} s{sI sI sI sI} so sI so so}",
        "clusters", clusters_json(query->db),
        "nodes", counts_json(&count),
        "gpus", "total", (json_int_t)count.gpus, "in_service", (json_int_t)count.gpus_in_service,
        "budget", "limit", (json_int_t)count.budget,
            "used", (json_int_t)count.by_removal[REMOVAL_INFERRED],
            "held_back", (json_int_t)count.by_removal[REMOVAL_HELD_BACK],
            "certain", (json_int_t)count.by_removal[REMOVAL_CERTAIN],
        "map", map_json(&nodes),
        "attention_total", (json_int_t)attention_total,
        "attention", attention,
        "lost", lost_json(query, &nodes)), out);
    // clang-format on
    return 0;
}
