/* SPDX-License-Identifier: Apache-2.0 */
/* view_node: serves one machine with its history, and the report of all nodes. */
#include <errno.h>

#include "base/clock.h"
#include "base/json_path.h"
#include "fleet/api/nodes.h"

enum {
    ROWS_LISTED = 500,
    EVENT_BYTES_LISTED = 4 * 1024 * 1024,
};

/* The values $1 to $5 of both queries. */
#define MACHINE_AND_RANGE(node, query, limit)                                            \
    SQL_TEXT((node)->cluster), SQL_TEXT((node)->machine), SQL_INTEGER((query)->from_ms), \
        SQL_INTEGER((query)->to_ms), SQL_INTEGER(limit)

static json_t *outages_json(const struct query *query, const struct node_row *node)
{
    struct sql *db = query->db;
    json_t *list = json_array();
    sql_query(db, SQL("SELECT start_ms, end_ms, cause, subject, summary FROM faults"
                      " WHERE cluster = $1 AND machine = $2 AND end_ms >= $3 AND start_ms < $4"
                      " ORDER BY start_ms DESC LIMIT $5",
                      MACHINE_AND_RANGE(node, query, ROWS_LISTED)));
    while (sql_next(db))
        json_array_append_new(
            list, json_pack("{so so ss ss ss}", "start", time_or_null(sql_integer(db, 0)), "end",
                            time_or_null(sql_integer(db, 1)), "cause", sql_text(db, 2), "subject",
                            sql_text(db, 3), "summary", sql_text(db, 4)));
    return list;
}

static json_t *others_json(const struct query *query, const struct node_row *node)
{
    AUTO(nodes_clear) struct nodes related = nodes_load_matching(query, node->name, node->machine);
    json_t *list = json_array();
    for (size_t i = 0; i < related.count && i < ROWS_LISTED; i++) {
        const struct node_row *other = &related.items[i];
        bool is_itself = strcmp(other->key, node->key) == 0 && strcmp(other->name, node->name) == 0;
        if (!is_itself && strcmp(other->cluster, node->cluster) == 0)
            json_array_append_new(list, json_pack("{ss ss so so}", "name", other->name, "machine",
                                                  other->machine, "first_seen",
                                                  time_or_null(other->first_ms), "last_heard",
                                                  time_or_null(other->heard_ms)));
    }
    return list;
}

/* Bodies are copied as they are: each was checked to be a JSON object when it was stored. */
static void write_events(const struct query *query, const struct node_row *node, FILE *out)
{
    struct sql *db = query->db;
    sql_query(db,
              SQL("SELECT body FROM events WHERE cluster = $1 AND machine = $2"
                  " AND time_ms >= $3 AND time_ms < $4 ORDER BY time_ms DESC, seq DESC LIMIT $5",
                  MACHINE_AND_RANGE(node, query, ROWS_LISTED + 1)));
    fputs(",\"events\":[", out);
    bool more = sql_next(db);
    for (size_t i = 0; more && i < ROWS_LISTED && ftell(out) < EVENT_BYTES_LISTED; i++) {
        fprintf(out, "%s%s", i ? ",\n" : "\n", sql_text(db, 0));
        more = sql_next(db);
    }
    fprintf(out, "],\"more_events\":%s", more ? "true" : "false");
}

int view_node(const struct query *query, FILE *out, struct error *err)
{
    const char *machine = json_path_text(query->parameters, "machine");
    const char *name = *machine ? "" : json_path_text(query->parameters, "name");
    if (!*machine && !*name)
        return error_set(err, -EINVAL, "give a name or a machine");
    AUTO(nodes_clear) struct nodes found = nodes_load_matching(query, name, machine);
    const struct node_row *node = NULL;
    for (size_t i = 0; i < found.count; i++)
        if (!node || node_takes_precedence(&found.items[i], node))
            node = &found.items[i];
    if (!node)
        return error_set(err, -ENOENT, "no heartbeat has come from %s%s", name, machine);

    json_t *gone = node->gone ? json_pack("{so ss}", "time", time_or_null(node->gone_ms), "reason",
                                          node->gone_reason)
                              : json_null();
    // clang-format off
    query_begin_answer(query, json_pack("{ss ss ss ss sb so so so so so}",
        "name", node->name,
        "machine", node->machine,
        "cluster", node->cluster,
        "status", status_names[node->status],
        "silent", node->silent,
        "gone", gone,
        "first_seen", time_or_null(node->first_ms),
        "last_heard", time_or_null(node->heard_ms),
        "others", others_json(query, node),
        "outages", outages_json(query, node)), out);
    // clang-format on
    AUTO_FREE char *report = node_report_text(query->db, node);
    fprintf(out, ",\"report\":%s", report);
    write_events(query, node, out);
    fputs("}\n", out);
    return 0;
}

/* With no nodes, the cluster's status is unknown. */
int view_report(const struct query *query, FILE *out, struct error *err UNUSED)
{
    AUTO(nodes_clear) struct nodes nodes = nodes_load(query);
    struct fleet_count count = nodes_count(&nodes, query->fleet->config.policy.budget);
    enum status worst = count.nodes ? STATUS_UNHEALTHY : STATUS_UNKNOWN;
    while (count.nodes && !count.by_status[worst])
        worst--;
    fprintf(out, "{\"schema\": 1, \"time\": \"%s\", \"status\": \"%s\", \"nodes\": [",
            clock_format(query->now_ms).text, status_names[worst]);

    size_t written = 0;
    for (int status = (int)worst; status >= 0; status--) {
        for (size_t i = 0; i < nodes.count; i++) {
            if (nodes.items[i].gone || (int)nodes.items[i].status != status)
                continue;
            AUTO_FREE char *report = node_report_text(query->db, &nodes.items[i]);
            fprintf(out, "%s%s", written++ ? ",\n " : "\n ", report);
        }
    }
    fputs("]}\n", out);
    return 0;
}
