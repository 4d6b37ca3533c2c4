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
    MOVES_PER_PROGRESS = 4096,
};

/* All the nodes, under one policy. */
struct trial {
    struct node_replay *reruns;
    size_t count;
    struct pool pools[2]; /* nodes with GPUs are counted apart */

    /* A tournament: item i is whichever of items 2i and 2i + 1 moves first, and the second half is
     * the nodes. */
    struct node_replay **next;
};

static void trial_clear(struct trial *trial)
{
    for (size_t i = 0; i < trial->count; i++)
        node_replay_clear(&trial->reruns[i]);
    for (size_t i = 0; i < ARRAY_LEN(trial->pools); i++)
        json_decref(trial->pools[i].mark_count.by_rule);
    free(trial->reruns);
    free(trial->next);
}

static void play_off(struct trial *trial, size_t i)
{
    struct node_replay *a = trial->next[2 * i], *b = trial->next[2 * i + 1];
    trial->next[i] = (a->due_ms != b->due_ms ? a->due_ms < b->due_ms : a < b) ? a : b;
}

static void rank(struct trial *trial, const struct node_replay *replay)
{
    for (size_t i = (trial->count + (size_t)(replay - trial->reruns)) / 2; i > 0; i /= 2)
        play_off(trial, i);
}

static int trial_begin(struct trial *trial, const struct records *records, struct plan *plan,
                       struct error *err)
{
    trial->reruns = xcalloc(records->count, sizeof *trial->reruns);
    trial->next = xcalloc(2 * records->count, sizeof(struct node_replay *));
    for (size_t i = 0; i < ARRAY_LEN(trial->pools); i++)
        trial->pools[i].mark_count.by_rule = json_object();

    for (size_t i = 0; i < records->count; i++) {
        const struct record *record = records->items[i];
        const struct variant *variant = NULL;
        struct pool *pool = &trial->pools[record->has_gpus];
        int rc = plan_variant(plan, record->name, &variant, err);
        if (rc == 0)
            rc = node_replay_begin(&trial->reruns[trial->count++], record, variant, pool, err);
        if (rc < 0)
            return rc;
        pool->mark_count.pool++;
        trial->next[records->count + i] = &trial->reruns[i];
    }
    for (size_t i = trial->count; i-- > 1;)
        play_off(trial, i);
    return 0;
}

static void offer_place(struct trial *trial, const struct pool *pool, int64_t now_ms)
{
    for (struct node_replay *replay = trial->reruns; replay < trial->reruns + trial->count;
         replay++) {
        if (replay->member.pool != pool || !replay->member.waits)
            continue;
        node_replay_wake(replay, now_ms);
        rank(trial, replay);
    }
}

static double share_done(const struct trial *trial)
{
    double done = 0, all = 1;
    for (size_t i = 0; i < trial->count; i++) {
        const struct replay_cursor *head = &trial->reruns[i].head;
        const struct history_reader *reader = &head->record->reader;
        done += (double)head->taken;
        all += (double)(reader->last - reader->after) + (double)head->record->logged_count;
    }
    return done / all;
}

static int trial_run(struct trial *trial, const struct replay_request *request, size_t which,
                     struct error *err)
{
    for (size_t moves = 0; trial->next[1]->due_ms != INT64_MAX; moves++) {
        struct node_replay *replay = trial->next[1];
        const struct pool *pool = replay->member.pool;
        uint64_t releases = pool->releases;
        int64_t now_ms = replay->due_ms;
        if (moves % (MOVES_PER_PROGRESS + trial->count) == 0)
            request->progress("replaying",
                              ((double)which + share_done(trial)) / (double)request->plan_count);

        int rc = node_replay_move(replay, err);
        if (rc < 0)
            return rc;
        rank(trial, replay);
        if (pool->releases != releases)
            offer_place(trial, pool, now_ms);
    }
    return 0;
}

/* `lacks` has each sentence, with its entry. */
static void add_lacks(json_t *lacks, const struct node_replay *replay)
{
    const char *sentence;
    json_t *about;
    json_object_foreach (replay->filter.lacks, sentence, about) {
        if (!json_object_get(lacks, sentence))
            json_object_set_new(
                lacks, sentence,
                json_pack("{sO ss s[]}", "about", about, "detail", sentence, "nodes"));
        json_array_append_new(json_path_at(lacks, sentence, "nodes"),
                              json_string(replay->head.record->name));
    }
}

static json_t *trial_json(const struct trial *trial, const struct plan *plan)
{
    json_t *nodes = json_array(), *listed = json_array();
    json_auto_t *lacks = json_object();
    json_int_t out = 0, removals = 0, held_back = 0;
    double gpu_hours = 0;

    for (const struct node_replay *replay = trial->reruns; replay < trial->reruns + trial->count;
         replay++) {
        const struct record *record = replay->head.record;
        json_t *node =
            replay_tally_json(&replay->tally, record->name, record->gpus, record->is_timeless);
        json_object_set_new(node, "from",
                            record->is_timeless ? json_null() : time_json(replay->first_ms));
        json_object_set_new(node, "until", time_json(record->end.wall_ms));
        json_array_append_new(nodes, node);
        add_lacks(lacks, replay);
        out += replay->tally.out.count > 0;
        removals += (json_int_t)replay->tally.out.count;
        held_back += replay->tally.held_back.count > 0;
        gpu_hours += json_number_value(json_path_at(node, "gpu_hours"));
    }

    const char *sentence;
    json_t *missing;
    json_object_foreach (lacks, sentence, missing)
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
        if (is_directory || history_reader_is_database(path))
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
        plan_lend_patterns(&request->plans[i], &patterns);
    request->progress("reading logs", -1);
    return records_add_logs(records, &patterns, logs, log_count, request->complain, err);
}

/* A node is as large under one policy as under the other. */
static int size_logged_node(const struct replay_request *request, struct record *record,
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
        rc = size_logged_node(request, records.items[i], err);
    if (rc < 0)
        return rc;
    if (!records.count)
        return error_set(err, -ENODATA, "the sources have no record of any node");
    qsort(records.items, records.count, sizeof(struct record *), compare_names);

    json_auto_t *policies = json_array();
    int64_t from_ms = INT64_MAX, until_ms = TIME_UNKNOWN;
    for (size_t i = 0; i < request->plan_count; i++) {
        AUTO(trial_clear) struct trial trial = {0};
        rc = trial_begin(&trial, &records, &request->plans[i], err);
        if (rc == 0)
            rc = trial_run(&trial, request, i, err);
        if (rc < 0)
            return rc;
        json_array_append_new(policies, trial_json(&trial, &request->plans[i]));
        for (size_t j = 0; j < trial.count; j++) {
            from_ms =
                records.items[j]->is_timeless ? from_ms : MIN(from_ms, trial.reruns[j].first_ms);
            until_ms = MAX(until_ms, records.items[j]->end.wall_ms);
        }
    }
    *out = json_pack("{si so so sO}", "schema", REPLAY_SCHEMA, "from",
                     time_json(from_ms == INT64_MAX ? TIME_UNKNOWN : from_ms), "until",
                     time_json(until_ms), "policies", policies);
    return 0;
}
