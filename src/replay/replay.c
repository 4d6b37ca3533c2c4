/* SPDX-License-Identifier: Apache-2.0 */
#include "replay/replay.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/json_path.h"
#include "base/text.h"
#include "replay/node_replay.h"
#include "show/json.h"

enum {
    REPLAY_SCHEMA = 1,
    STEPS_PER_PROGRESS = 4096,
};

/* The replay of all nodes under one policy. */
struct simulation {
    struct node_replay *nodes;
    size_t count;
    struct pool pools[2]; /* for nodes without GPUs, and with GPUs */

    /* A tournament tree, so tree[1] is the node that is due first. Item i is the earlier of items
     * 2i and 2i + 1, and the second half of the array holds the nodes. */
    struct node_replay **tree;
};

static void simulation_clear(struct simulation *sim)
{
    for (size_t i = 0; i < sim->count; i++)
        node_replay_clear(&sim->nodes[i]);
    for (size_t i = 0; i < ARRAY_LEN(sim->pools); i++)
        json_decref(sim->pools[i].mark_count.by_rule);
    free(sim->nodes);
    free(sim->tree);
}

static void update_tree(struct simulation *sim, size_t i)
{
    struct node_replay *a = sim->tree[2 * i], *b = sim->tree[2 * i + 1];
    sim->tree[i] = (a->due_ms != b->due_ms ? a->due_ms < b->due_ms : a < b) ? a : b;
}

static void reschedule(struct simulation *sim, const struct node_replay *replay)
{
    for (size_t i = (sim->count + (size_t)(replay - sim->nodes)) / 2; i > 0; i /= 2)
        update_tree(sim, i);
}

static int simulation_begin(struct simulation *sim, const struct records *records,
                            struct plan *plan, struct error *err)
{
    sim->nodes = xcalloc(records->count, sizeof *sim->nodes);
    sim->tree = xcalloc(2 * records->count, sizeof(struct node_replay *));
    for (size_t i = 0; i < ARRAY_LEN(sim->pools); i++)
        sim->pools[i].mark_count.by_rule = json_object();

    for (size_t i = 0; i < records->count; i++) {
        const struct record *record = records->items[i];
        const struct variant *variant = NULL;
        struct pool *pool = &sim->pools[record->has_gpus];
        int rc = plan_variant(plan, record->name, &variant, err);
        if (rc == 0)
            rc = node_replay_begin(&sim->nodes[sim->count++], record, variant, pool, err);
        if (rc < 0)
            return rc;
        pool->mark_count.pool++;
        sim->tree[records->count + i] = &sim->nodes[i];
    }
    for (size_t i = sim->count; i-- > 1;)
        update_tree(sim, i);
    return 0;
}

static void wake_waiting_nodes(struct simulation *sim, const struct pool *pool, int64_t now_ms)
{
    for (struct node_replay *replay = sim->nodes; replay < sim->nodes + sim->count; replay++) {
        if (replay->pool != pool || !replay->is_waiting)
            continue;
        node_replay_wake(replay, now_ms);
        reschedule(sim, replay);
    }
}

static double share_done(const struct simulation *sim)
{
    double done = 0, all = 1;
    for (size_t i = 0; i < sim->count; i++) {
        const struct replay_cursor *cursor = &sim->nodes[i].cursor;
        const struct history_range *range = &cursor->record->range;
        done += (double)cursor->taken;
        all += (double)(range->last - range->after) + (double)cursor->record->event_count;
    }
    return done / all;
}

static int simulation_run(struct simulation *sim, const struct replay_request *request,
                          size_t which, struct error *err)
{
    for (size_t steps = 0; sim->tree[1]->due_ms != INT64_MAX; steps++) {
        struct node_replay *replay = sim->tree[1];
        const struct pool *pool = replay->pool;
        uint64_t releases = pool->releases;
        int64_t now_ms = replay->due_ms;
        if (steps % (STEPS_PER_PROGRESS + sim->count) == 0)
            request->progress("replaying",
                              ((double)which + share_done(sim)) / (double)request->plan_count);

        int rc = node_replay_advance(replay, err);
        if (rc < 0)
            return rc;
        reschedule(sim, replay);
        if (pool->releases != releases)
            wake_waiting_nodes(sim, pool, now_ms);
    }
    return 0;
}

/* `notes` maps the text of each note to its entry in the report. */
static void add_notes(json_t *notes, const struct node_replay *replay)
{
    const char *sentence;
    json_t *about;
    json_object_foreach (replay->filter.notes, sentence, about) {
        if (!json_object_get(notes, sentence))
            json_object_set_new(
                notes, sentence,
                json_pack("{sO ss s[]}", "about", about, "detail", sentence, "nodes"));
        json_array_append_new(json_path_at(notes, sentence, "nodes"),
                              json_string(replay->cursor.record->name));
    }
}

static json_t *simulation_json(const struct simulation *sim, const struct plan *plan)
{
    json_t *nodes = json_array(), *listed = json_array();
    json_auto_t *notes = json_object();
    json_int_t out = 0, removals = 0, held_back = 0;
    double gpu_hours = 0;

    for (const struct node_replay *replay = sim->nodes; replay < sim->nodes + sim->count;
         replay++) {
        const struct record *record = replay->cursor.record;
        json_t *node = replay_totals_json(&replay->totals, record);
        json_object_set_new(node, "from",
                            record->has_no_dates ? json_null() : time_json(replay->first_ms));
        json_object_set_new(node, "until", time_json(record->end.wall_ms));
        json_array_append_new(nodes, node);
        add_notes(notes, replay);
        out += replay->totals.out.count > 0;
        removals += (json_int_t)replay->totals.out.count;
        held_back += replay->totals.held_back.count > 0;
        gpu_hours += json_number_value(json_path_at(node, "gpu_hours"));
    }

    const char *sentence;
    json_t *missing;
    json_object_foreach (notes, sentence, missing)
        json_array_append(listed, missing);
    char name[NODE_NAME_SIZE];
    text_clean(name, sizeof name, span_of(plan->path ? file_title(plan->path) : SETTINGS_PATH));
    return json_pack("{ss sI sI sI sf so so}", "config", name, "nodes_out", out, "removals",
                     removals, "nodes_held_back", held_back, "gpu_hours", gpu_hours, "lacks",
                     listed, "nodes", nodes);
}

static int read_sources(const struct replay_request *request, struct records *records,
                        struct error *err)
{
    AUTO_FREE char **logs = xcalloc(request->source_count, sizeof *logs);
    size_t log_count = 0;
    for (size_t i = 0; i < request->source_count; i++) {
        char *source = request->sources[i];
        struct stat status;
        bool is_directory = stat(source, &status) == 0 && S_ISDIR(status.st_mode);
        AUTO_FREE char *path = is_directory ? xasprintf("%s/history.db", source) : xstrdup(source);
        if (is_directory && stat(path, &status) < 0 && errno == ENOENT)
            return error_set(err, -ENOENT,
                             "%s has no history.db; name state directories, or the logs in it",
                             source);

        request->progress("opening histories", (double)i / (double)request->source_count);
        int rc = 0;
        if (is_directory || record_is_database(path))
            rc = records_add_history(records, path, err);
        else
            logs[log_count++] = source;
        if (rc < 0)
            return rc;
    }
    if (!log_count)
        return 0;

    AUTO(policy_clear) struct policy patterns = {0};
    for (size_t i = 0; i < request->plan_count; i++)
        plan_add_patterns(&request->plans[i], &patterns);
    request->progress("reading logs", -1);
    return records_add_logs(records, &patterns, logs, log_count, request->on_error, err);
}

/* Sets the GPU count of a node from logs. Both policies use it; the first plan has priority. */
static int set_gpu_count(const struct replay_request *request, struct record *record,
                         struct error *err)
{
    for (size_t i = request->plan_count; i-- > 0;) {
        const struct variant *variant = NULL;
        int rc = plan_variant(&request->plans[i], record->name, &variant, err);
        if (rc < 0)
            return rc;
        struct reading expected = variant->config.policy.gpus_expected;
        if (expected.known && !record->path) {
            record->gpus = expected.value;
            record->has_gpus = expected.value > 0;
        }
    }
    return 0;
}

static int compare_names(const void *left, const void *right)
{
    return strverscmp((*(struct record *const *)left)->name,
                      (*(struct record *const *)right)->name);
}

int replay_run(const struct replay_request *request, json_t **out, struct error *err)
{
    AUTO(records_clear) struct records records = {0};
    int rc = read_sources(request, &records, err);
    for (size_t i = 0; rc == 0 && i < records.count; i++)
        rc = set_gpu_count(request, records.items[i], err);
    if (rc < 0)
        return rc;
    if (!records.count)
        return error_set(err, -ENODATA, "the sources have no record of any node");
    qsort(records.items, records.count, sizeof(struct record *), compare_names);

    json_auto_t *policies = json_array();
    int64_t from_ms = INT64_MAX, until_ms = TIME_UNKNOWN;
    for (size_t i = 0; i < request->plan_count; i++) {
        AUTO(simulation_clear) struct simulation sim = {0};
        rc = simulation_begin(&sim, &records, &request->plans[i], err);
        if (rc == 0)
            rc = simulation_run(&sim, request, i, err);
        if (rc < 0)
            return rc;
        json_array_append_new(policies, simulation_json(&sim, &request->plans[i]));
        for (size_t j = 0; j < sim.count; j++) {
            from_ms =
                records.items[j]->has_no_dates ? from_ms : MIN(from_ms, sim.nodes[j].first_ms);
            until_ms = MAX(until_ms, records.items[j]->end.wall_ms);
        }
    }
    *out = json_pack("{si so so sO}", "schema", REPLAY_SCHEMA, "from",
                     time_json(from_ms == INT64_MAX ? TIME_UNKNOWN : from_ms), "until",
                     time_json(until_ms), "policies", policies);
    return 0;
}
