/* SPDX-License-Identifier: Apache-2.0 */
/* view_stalls: serves the stalls of all nodes, with the analysis that finds bad clients. */
#include <sys/param.h>

#include "base/clock.h"
#include "base/json_path.h"
#include "catalog/rules.h"
#include "fleet/api/nodes.h"
#include "stalls/episodes.h"
#include "stalls/show_clients.h"

/* A stall that began before the range may last into it. */
#define READ_BEFORE_MS (7 * DAY_MS)

enum {
    EVENTS_READ = 100000,    /* two for each stall */
    LATER_EVENTS_READ = 100, /* of one node, after the range */
    FILESYSTEMS_LISTED = 1000,
};

/* The analysis identifies nodes by name, so each machine needs a unique name. */
static json_t *unique_name(const struct map *by_name, const json_t *event,
                           const struct node_row *node)
{
    const char *named = json_path_text(event, "detail", "node");
    if (!node || strcmp(named, json_path_text(event, "compute", "name")) != 0)
        return json_string(named);
    if (map_get(by_name, span_of(node->name)) == node)
        return json_string(node->name);
    return json_sprintf("%s (%s)", node->name, node->machine);
}

/* Returns true if the range has more than EVENTS_READ events. Invalid events are skipped. `senders`
 * maps the name in an episode to the index of the node that reported it. */
static bool read_episodes(const struct query *query, const struct nodes *nodes,
                          struct episodes *episodes, json_t *filesystems, json_t *senders)
{
    AUTO(map_clear) struct map by_name = {0};
    for (size_t i = 0; i < nodes->count; i++)
        if (!nodes->items[i].gone && !map_get(&by_name, span_of(nodes->items[i].name)))
            map_add(&by_name, nodes->items[i].name, &nodes->items[i]);

    struct sql *db = query->db;
    const char *wanted = json_path_text(query->parameters, "filesystem");
    sql_query(db, SQL("SELECT cluster, machine, body, time_ms FROM events"
                      " WHERE type IN ('stall-began', 'stall-ended')"
                      " AND time_ms >= $2 AND time_ms < $3 AND ($1 = '' OR cluster = $1)"
                      " ORDER BY time_ms DESC LIMIT $4",
                      SQL_TEXT(query->cluster), SQL_INTEGER(query->from_ms - READ_BEFORE_MS),
                      SQL_INTEGER(query->to_ms), SQL_INTEGER(EVENTS_READ + 1)));
    for (size_t i = 0; i < EVENTS_READ && sql_next(db); i++) {
        json_t *event = json_loads(sql_text(db, 2), 0, NULL);
        json_auto_t *list = json_pack("[o]", event);
        struct label filesystem = label_of(json_path_text(event, "detail", "filesystem"));
        if (json_object_size(filesystems) < FILESYSTEMS_LISTED)
            json_object_set_new(filesystems, filesystem.text, json_true());
        if (*wanted && strcmp(wanted, filesystem.text) != 0)
            continue;
        const struct node_row *node = nodes_find(nodes, sql_text(db, 0), sql_text(db, 1));
        json_object_set_new(json_path_at(event, "detail"), "node",
                            unique_name(&by_name, event, node));
        if (episodes_add_events(episodes, list, &(struct error){""}) == 0 && node)
            json_object_set_new(senders, json_path_text(event, "detail", "node"),
                                json_integer(node - nodes->items));
    }
    return sql_next(db) && sql_integer(db, 3) >= query->from_ms;
}

/* Whether the node's last heartbeat shows its jobs stalled on that filesystem. */
static bool reports_stall(struct sql *db, const struct node_row *node, const char *filesystem)
{
    AUTO_FREE char *text = node_report_text(db, node), *prefix = xasprintf("%s: ", filesystem);
    json_auto_t *report = json_loads(text, 0, NULL);
    const json_t *finding =
        json_path_find(json_path_at(report, "findings"), "rule", rules[RULE_FS_STALL].name);
    const char *evidence = json_path_string(json_array_get(json_path_at(finding, "evidence"), 0));
    return json_path_equals(finding, "state", "active") && span_starts(span_of(evidence), prefix);
}

/* Whether a stall that is open at the end of the range went on until then. The node's next event
 * for that filesystem shows it, or else its last heartbeat. */
static bool outlasts_range(const struct query *query, const struct node_row *node,
                           const char *filesystem)
{
    struct sql *db = query->db;
    sql_query(db, SQL("SELECT body FROM events WHERE machine = $1 AND cluster = $2"
                      " AND time_ms >= $3 AND type IN ('stall-began', 'stall-ended')"
                      " ORDER BY time_ms LIMIT $4",
                      SQL_TEXT(node->machine), SQL_TEXT(node->cluster), SQL_INTEGER(query->to_ms),
                      SQL_INTEGER(LATER_EVENTS_READ)));
    while (sql_next(db)) {
        json_auto_t *event = json_loads(sql_text(db, 0), 0, NULL);
        if (json_path_equals(json_path_at(event, "detail"), "filesystem", filesystem))
            return json_path_equals(event, "event-type", "stall-ended");
    }
    return reports_stall(db, node, filesystem);
}

/* Gives a length to each episode with no end, and drops those that were over before the range. */
static void fit_to_range(const struct query *query, const struct nodes *nodes,
                         const json_t *senders, struct episodes *episodes)
{
    int64_t now_ms = MIN(query->now_ms, query->to_ms);
    size_t kept = 0;
    for (size_t i = 0; i < episodes->count; i++) {
        const struct episode *episode = &episodes->items[i];
        const json_t *sender = json_object_get(senders, episode->node);
        const struct node_row *node = sender ? &nodes->items[json_integer_value(sender)] : NULL;
        if (episode->end_ms == TIME_UNKNOWN) {
            struct stall_evidence evidence = {now_ms, now_ms};
            if (node && (node->silent || node->gone))
                evidence.heard_ms = MIN(MIN(node->heard_ms, node->gone_ms), now_ms);
            evidence.was_confirmed = node && now_ms - episode->start_ms >= OPEN_STALL_MAX_MS &&
                                     outlasts_range(query, node, episode->filesystem);
            episodes_assume_length(episodes, i, evidence);
        }
        if (episode_assumed_end_ms(episode) >= query->from_ms)
            episodes->items[kept++] = *episode;
    }
    episodes->count = kept;
}

static void write_episodes(const struct episodes *episodes, FILE *out)
{
    json_auto_t *open_until = json_object();
    fputs(",\"episodes\":[", out);
    for (size_t i = 0; i < episodes->count; i++) {
        const struct episode *episode = &episodes->items[i];
        json_t *end = episode->end_ms ? json_integer(episode->end_ms / SECOND_MS) : json_null();
        json_auto_t *row = json_pack("[ssIo]", episode->node, episode->filesystem,
                                     (json_int_t)(episode->start_ms / SECOND_MS), end);
        fputs(i ? "," : "", out);
        json_dumpf(xcheck(row), out, JSON_COMPACT);
        if (episode->end_ms != TIME_UNKNOWN)
            continue;
        AUTO_FREE char *index = xasprintf("%zu", i);
        json_object_set_new(open_until, index,
                            json_integer(episode_assumed_end_ms(episode) / SECOND_MS));
    }
    fputs("],\"open_until\":", out);
    json_dumpf(open_until, out, JSON_COMPACT);
}

/* Stalls may be reported for nodes that send no heartbeat. */
static size_t pool_size(const struct query *query, const struct nodes *nodes,
                        const struct episodes *episodes)
{
    size_t machines = 0, stalled = 0;
    const struct node_row *node;
    for (size_t position = 0; (node = map_next(&nodes->machines, &position));)
        machines += node->gone_ms >= query->from_ms;
    for (size_t i = 0; i < episodes->count; i++)
        stalled += !i || strcmp(episodes->items[i].node, episodes->items[i - 1].node) != 0;
    return MIN(MAX(MAX(machines, stalled), 1), CLIENTS_POOL_MAX);
}

int view_stalls(const struct query *query, FILE *out, struct error *err)
{
    struct query longer = *query;
    longer.from_ms -= READ_BEFORE_MS;
    AUTO(nodes_clear) struct nodes nodes = nodes_load(&longer);
    AUTO(episodes_clear) struct episodes episodes = {0};
    AUTO(clients_clear) struct clients clients = {0};
    json_auto_t *filesystems = json_object();
    json_auto_t *senders = json_object();
    bool more = read_episodes(query, &nodes, &episodes, filesystems, senders);
    episodes_merge(&episodes);
    fit_to_range(query, &nodes, senders, &episodes);
    struct stall_input input = {episodes.items, episodes.count, pool_size(query, &nodes, &episodes),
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
