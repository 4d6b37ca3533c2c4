/* SPDX-License-Identifier: Apache-2.0 */
/* view_stalls: serves the stalls of all nodes, with the analysis that finds bad clients. */
#include <sys/param.h>

#include "base/clock.h"
#include "base/json_path.h"
#include "fleet/api/nodes.h"
#include "stalls/episodes.h"
#include "stalls/show_clients.h"

enum {
    EVENTS_READ = 100000, /* two for each stall */
    FILESYSTEMS_LISTED = 1000,
};

/* The analysis identifies nodes by name, so each machine needs a unique name. */
static json_t *unique_name(const struct nodes *nodes, const struct map *by_name,
                           const json_t *event, const char *cluster, const char *machine)
{
    const char *named = json_path_text(event, "detail", "node");
    const struct node_row *node = nodes_find(nodes, cluster, machine);
    if (!node || strcmp(named, json_path_text(event, "compute", "name")) != 0)
        return json_string(named);
    if (map_get(by_name, span_of(node->name)) == node)
        return json_string(node->name);
    return json_sprintf("%s (%s)", node->name, node->machine);
}

/* Returns true if there were more than EVENTS_READ events. Invalid events are skipped. */
static bool read_episodes(const struct query *query, const struct nodes *nodes,
                          struct episodes *episodes, json_t *filesystems)
{
    AUTO(map_clear) struct map by_name = {0};
    for (size_t i = 0; i < nodes->count; i++)
        if (!nodes->items[i].gone && !map_get(&by_name, span_of(nodes->items[i].name)))
            map_add(&by_name, nodes->items[i].name, &nodes->items[i]);

    struct sql *db = query->db;
    const char *wanted = json_path_text(query->parameters, "filesystem");
    sql_query(db, SQL("SELECT cluster, machine, body FROM events"
                      " WHERE type IN ('stall-began', 'stall-ended')"
                      " AND time_ms >= $2 AND time_ms < $3 AND ($1 = '' OR cluster = $1)"
                      " ORDER BY time_ms DESC LIMIT $4",
                      SQL_TEXT(query->cluster), SQL_INTEGER(query->from_ms),
                      SQL_INTEGER(query->to_ms), SQL_INTEGER(EVENTS_READ + 1)));
    for (size_t i = 0; i < EVENTS_READ && sql_next(db); i++) {
        json_t *event = json_loads(sql_text(db, 2), 0, NULL);
        json_auto_t *list = json_pack("[o]", event);
        struct label filesystem = label_of(json_path_text(event, "detail", "filesystem"));
        if (json_object_size(filesystems) < FILESYSTEMS_LISTED)
            json_object_set_new(filesystems, filesystem.text, json_true());
        if (*wanted && strcmp(wanted, filesystem.text) != 0)
            continue;
        json_object_set_new(json_path_at(event, "detail"), "node",
                            unique_name(nodes, &by_name, event, sql_text(db, 0), sql_text(db, 1)));
        /* A stall-began event becomes an episode with no end. It merges with its stall-ended. */
        json_object_set_new(event, "event-type", json_string("stall-ended"));
        episodes_add_events(episodes, list, &(struct error){""});
    }
    return sql_next(db);
}

static void write_episodes(const struct episodes *episodes, FILE *out)
{
    fputs(",\"episodes\":[", out);
    for (size_t i = 0; i < episodes->count; i++) {
        const struct episode *episode = &episodes->items[i];
        json_t *end = episode->end_ms ? json_integer(episode->end_ms / SECOND_MS) : json_null();
        json_auto_t *row = json_pack("[ssIo]", episode->node, episode->filesystem,
                                     (json_int_t)(episode->start_ms / SECOND_MS), end);
        fputs(i ? "," : "", out);
        json_dumpf(xcheck(row), out, JSON_COMPACT);
    }
    fputc(']', out);
}

/* Stalls may be reported for nodes that send no heartbeat. */
static size_t pool_size(const struct nodes *nodes, const struct episodes *episodes)
{
    size_t stalled = 0;
    for (size_t i = 0; i < episodes->count; i++)
        stalled += !i || strcmp(episodes->items[i].node, episodes->items[i - 1].node) != 0;
    return MIN(MAX(MAX(nodes->machines.count, stalled), 1), CLIENTS_POOL_MAX);
}

int view_stalls(const struct query *query, FILE *out, struct error *err)
{
    AUTO(nodes_clear) struct nodes nodes = nodes_load(query);
    AUTO(episodes_clear) struct episodes episodes = {0};
    AUTO(clients_clear) struct clients clients = {0};
    json_auto_t *filesystems = json_object();
    bool more = read_episodes(query, &nodes, &episodes, filesystems);
    episodes_merge(&episodes);
    struct stall_input input = {episodes.items, episodes.count, pool_size(&nodes, &episodes),
                                &episodes.busy};
    int rc = clients_judge(&input, &clients, err);
    if (rc < 0)
        return rc;

    query_begin_answer(
        query, json_pack("{so sb}", "filesystems", keys_of(filesystems), "more_episodes", more),
        out);
    write_episodes(&episodes, out);
    fputs(",\"analysis\":", out);
    show_clients_json(out, &clients);
    fputs("}\n", out);
    return 0;
}
