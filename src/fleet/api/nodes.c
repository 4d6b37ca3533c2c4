/* SPDX-License-Identifier: Apache-2.0 */
#include "fleet/api/nodes.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/json_path.h"
#include "base/text.h"
#include "fleet/db/schema.h"
#include "judge/budget/budget.h"

#define SELECT_NODES                                                                      \
    "SELECT cluster, machine, name, scheduler, gone_reason, concern, first_ms, heard_ms," \
    " interval_ms, gone_ms, status, removal, gpus FROM nodes WHERE ($1 = '' OR cluster = $1)"

enum {
    MISSED_HEARTBEATS_MAX = 3
};

static struct node_row read_row(struct sql *db, int64_t now_ms)
{
    struct node_row node = {
        .cluster = xstrdup(sql_text(db, 0)),
        .machine = xstrdup(sql_text(db, 1)),
        .name = xstrdup(sql_text(db, 2)),
        .scheduler = xstrdup(sql_text(db, 3)),
        .gone_reason = xstrdup(sql_text(db, 4)),
        .attention = xstrdup(sql_text(db, 5)),
        .first_ms = sql_integer(db, 6),
        .heard_ms = sql_integer(db, 7),
        .interval_ms = sql_integer(db, 8),
        .gone_ms = sql_integer(db, 9),
        .gpus = (size_t)sql_integer(db, 12),
    };
    int status = text_index(status_names, sql_text(db, 10));
    int removal = text_index(removal_kind_names, sql_text(db, 11));
    node.key = xasprintf("%s\n%s", node.cluster, node.machine);
    node.gone = node.gone_ms != TIME_NEVER;
    node.silent = !node.gone && now_ms - node.heard_ms > MISSED_HEARTBEATS_MAX * node.interval_ms;
    node.status = node.silent || status < 0 ? STATUS_UNKNOWN : status;
    node.removal = removal < 0 ? REMOVAL_NONE : removal;
    return node;
}

bool node_takes_precedence(const struct node_row *a, const struct node_row *b)
{
    bool a_unhealthy = a->status == STATUS_UNHEALTHY;
    if (a->gone != b->gone)
        return b->gone;
    if (!a->gone && a_unhealthy != (b->status == STATUS_UNHEALTHY)) /* cloned firmware ids */
        return a_unhealthy;
    return a->heard_ms > b->heard_ms;
}

static int compare_precedence(const void *a, const void *b)
{
    return node_takes_precedence(*(struct node_row *const *)b, *(struct node_row *const *)a) -
           node_takes_precedence(*(struct node_row *const *)a, *(struct node_row *const *)b);
}

static int compare_names(const void *left, const void *right)
{
    const struct node_row *a = left, *b = right;
    return strverscmp(a->name, b->name) ?: strcmp(a->key, b->key);
}

static void index_machines(struct nodes *nodes)
{
    AUTO_FREE struct node_row **sorted = xcalloc(nodes->count, sizeof(struct node_row *));
    for (size_t i = 0; i < nodes->count; i++)
        sorted[i] = &nodes->items[i];
    qsort(sorted, nodes->count, sizeof(struct node_row *), compare_precedence);
    for (size_t i = 0; i < nodes->count; i++)
        if (!map_get(&nodes->machines, span_of(sorted[i]->key)))
            map_add(&nodes->machines, sorted[i]->key, sorted[i]);
}

static struct nodes load(const struct query *query, struct sql_statement statement)
{
    struct nodes nodes = {0};
    for (sql_query(query->db, statement); sql_next(query->db);) {
        nodes.items = xgrow(nodes.items, nodes.count, sizeof *nodes.items);
        nodes.items[nodes.count++] = read_row(query->db, query->now_ms);
    }
    if (nodes.count) {
        qsort(nodes.items, nodes.count, sizeof *nodes.items, compare_names);
        index_machines(&nodes);
    }
    return nodes;
}

struct nodes nodes_load(const struct query *query)
{
    return load(query, SQL(SELECT_NODES " AND gone_ms >= $2", SQL_TEXT(query->cluster),
                           SQL_INTEGER(query->from_ms)));
}

struct nodes nodes_load_matching(const struct query *query, const char *name, const char *machine)
{
    return load(query, SQL(SELECT_NODES " AND (name = $2 OR machine = $3)",
                           SQL_TEXT(query->cluster), SQL_TEXT(name), SQL_TEXT(machine)));
}

void nodes_clear(struct nodes *nodes)
{
    for (size_t i = 0; i < nodes->count; i++) {
        struct node_row *node = &nodes->items[i];
        char *texts[] = {node->cluster,     node->machine,   node->name, node->scheduler,
                         node->gone_reason, node->attention, node->key};
        for (size_t j = 0; j < ARRAY_LEN(texts); j++)
            free(texts[j]);
    }
    free(nodes->items);
    map_clear(&nodes->machines);
    *nodes = (struct nodes){0};
}

const struct node_row *nodes_find(const struct nodes *nodes, const char *cluster,
                                  const char *machine)
{
    AUTO_FREE char *key = xasprintf("%s\n%s", cluster, machine);
    return map_get(&nodes->machines, span_of(key));
}

json_t *node_json(const struct node_row *node)
{
    return xcheck(json_pack("{ss ss ss ss}", "node", node->name, "machine", node->machine,
                            "cluster", node->cluster, "status", status_names[node->status]));
}

static void mark_silent(json_t *report, int64_t heard_ms)
{
    json_t *unknown = json_string(status_names[STATUS_UNKNOWN]),
           *gpus = json_path_at(report, "gpus");
    for (size_t i = 0; i < json_array_size(gpus); i++)
        json_object_set(json_array_get(gpus, i), "status", unknown);
    json_object_set_new(report, "status", unknown);
    json_object_set_new(report, "coverage",
                        json_pack("[{ss ss so}]", "source", source_names[SOURCE_AGENT], "state",
                                  "blind", "detail",
                                  json_sprintf("silent since %s", clock_format(heard_ms).text)));
}

char *node_report_text(struct sql *db, const struct node_row *node)
{
    sql_query(db, SQL("SELECT report FROM nodes WHERE cluster = $1 AND machine = $2 AND name = $3",
                      SQL_TEXT(node->cluster), SQL_TEXT(node->machine), SQL_TEXT(node->name)));
    const char *text = sql_next(db) ? sql_text(db, 0) : "{}";
    if (!node->silent)
        return xstrdup(text);
    json_auto_t *report = json_loads(text, 0, NULL) ?: json_object();
    mark_silent(report, node->heard_ms);
    return xcheck(json_dumps(report, JSON_COMPACT));
}

/* Nodes with GPUs and nodes without have separate budgets, as in the agent. */
struct fleet_count nodes_count(const struct nodes *nodes, struct share budget)
{
    struct fleet_count count = {0};
    size_t pools[2] = {0};
    for (size_t i = 0; i < nodes->count; i++) {
        const struct node_row *node = &nodes->items[i];
        count.gone += node->gone;
        if (node->gone)
            continue;
        bool in_service = !node->silent && node->removal <= REMOVAL_HELD_BACK;
        count.nodes++;
        count.in_service += in_service;
        count.gpus += node->gpus;
        count.gpus_in_service += in_service ? node->gpus : 0;
        count.by_status[node->status]++;
        count.by_removal[node->removal]++;
        pools[node->gpus > 0]++;
    }
    for (size_t i = 0; i < ARRAY_LEN(pools); i++)
        count.budget += pools[i] ? budget_for(budget, pools[i]).nodes : 0;
    return count;
}
