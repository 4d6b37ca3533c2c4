/* SPDX-License-Identifier: Apache-2.0 */
#include "replay/record.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/json_path.h"
#include "base/text.h"
#include "judge/checkpoint.h"
#include "judge/gpu/inventory.h"
#include "store/database.h"

enum {
    BATCH_BYTES = 64 * 1024,
    ROW_BYTES_MAX = 16 * 1024 * 1024,
};

bool record_is_database(const char *path)
{
    static const char magic[] = "SQLite format 3";
    char head[sizeof magic];
    struct stat status;
    if (strcmp(path, "-") == 0 || stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return false;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && file_fill(fd, head, sizeof head) == sizeof head &&
           memcmp(head, magic, sizeof head) == 0;
}

static int open_and_begin(struct database *database, struct error *err)
{
    int rc = database_open_to_read(database, err);
    if (rc < 0)
        return rc;
    sqlite3_limit(database->handle, SQLITE_LIMIT_LENGTH, ROW_BYTES_MAX);
    return database_run(database, "BEGIN", err);
}

/* `sql` selects body and after_observation. Its parameter, if it has one, is set to *after. */
static int read_checkpoint(struct database *database, const char *sql, int64_t *after, json_t **out,
                           struct error *err)
{
    AUTO(database_finish) sqlite3_stmt *select = NULL;
    int rc = database_prepare(database, sql, &select, err);
    if (rc < 0)
        return rc;
    if (sqlite3_bind_parameter_count(select))
        sqlite3_bind_int64(select, 1, *after);
    rc = database_step(database, select, err);
    if (rc <= 0)
        return rc < 0 ? rc : error_set(err, -ENODATA, "%s has no record of a node", database->path);

    *out = json_loads((const char *)sqlite3_column_text(select, 0), 0, NULL);
    *after = sqlite3_column_int64(select, 1);
    if (!*out || *after < 0)
        return error_set(err, -EUCLEAN, "%s is damaged: a checkpoint cannot be read",
                         database->path);
    return 0;
}

#define CHECKPOINTS "SELECT body, after_observation FROM checkpoints "

/* Gives the range of observations to replay, and the checkpoint at its end. The caller owns both
 * checkpoints, even after a failure. */
static int read_range(const char *path, struct history_range *out, json_t **end, struct error *err)
{
    AUTO(database_close) struct database database = {(char *)path};
    sqlite3_int64 first = 0;
    int rc = open_and_begin(&database, err);
    if (rc == 0)
        rc = read_checkpoint(&database, CHECKPOINTS "ORDER BY seq DESC LIMIT 1", &out->last, end,
                             err);
    if (rc == 0)
        rc =
            database_number(&database, "SELECT max(min(seq), 1) FROM observations", 0, &first, err);
    if (rc < 0 || first == 1)
        return rc;

    out->after = first ? first - 1 : out->last;
    return read_checkpoint(&database,
                           first ? CHECKPOINTS "WHERE after_observation >= ?1 ORDER BY seq LIMIT 1"
                                 : CHECKPOINTS "WHERE after_observation = ?1 ORDER BY seq LIMIT 1",
                           &out->after, &out->start, err);
}

int record_read_rows(const struct record *record, int64_t after, json_t **out, struct error *err)
{
    AUTO(database_close) struct database database = {record->path};
    AUTO(database_finish) sqlite3_stmt *select = NULL;
    int rc = open_and_begin(&database, err);
    if (rc == 0)
        rc = database_prepare(
            &database,
            "SELECT seq, body FROM observations WHERE seq > ?1 AND seq <= ?2 ORDER BY seq", &select,
            err);
    if (rc < 0)
        return rc;
    sqlite3_bind_int64(select, 1, after);
    sqlite3_bind_int64(select, 2, record->range.last);

    json_auto_t *rows = json_array();
    for (size_t bytes = 0; bytes < BATCH_BYTES &&
                           (rc = database_step(&database, select, err)) > 0 &&
                           sqlite3_column_int64(select, 0) == ++after;) {
        const char *body = (const char *)sqlite3_column_text(select, 1);
        json_array_append_new(rows, json_string_nocheck(body ? body : ""));
        bytes += (size_t)sqlite3_column_bytes(select, 1) + 1;
    }
    if (rc < 0)
        return rc;
    if (!json_array_size(rows))
        return error_set(err, -ESTALE,
                         "%s lacks some of its observations; if they were pruned just now, try "
                         "again, or replay a copy",
                         record->path);
    *out = STEAL(rows);
    return 0;
}

struct record *records_add(struct records *records, const char *name)
{
    if (records->count == RECORDS_MAX || map_get(&records->by_name, span_of(name)))
        return NULL;
    struct record *record = xcalloc(1, sizeof *record);
    record->name = xstrdup(name);
    map_add(&records->by_name, record->name, record);
    records->items = xgrow(records->items, records->count, sizeof(struct record *));
    return records->items[records->count++] = record;
}

/* Returns NULL if the checkpoint is damaged. The caller owns the result. */
static struct node_state *load_state(const char *path, const json_t *checkpoint, struct error *err)
{
    struct node_state *state = NULL;
    checkpoint_load(json_path_at(checkpoint, "judge"), &state, err);
    const struct watch *watch = state ? &state->watch : NULL;
    if (watch && !(record_time_fits(watch->age_ms) && record_time_fits(watch->uptime_ms) &&
                   record_time_fits(watch->tick_age_ms) && record_time_fits(watch->tick_wall_ms))) {
        node_state_free(STEAL(state));
        error_write(err, "a checkpoint's times are out of range");
    }
    if (!state)
        error_prefix(err, "%s is damaged", path);
    return state;
}

int records_add_history(struct records *records, const char *path, struct error *err)
{
    struct history_range range = {0};
    json_auto_t *end = NULL;
    int rc = read_range(path, &range, &end, err);
    json_auto_t *start = range.start;
    if (rc < 0)
        return rc;
    struct node_state *state = load_state(path, end, err);
    if (!state)
        return -EINVAL;

    const struct record *existing = map_get(&records->by_name, span_of(state->name));
    struct record *record = records_add(records, state->name);
    if (record) {
        record->path = xstrdup(path);
        record->range = (struct history_range){STEAL(start), range.after, range.last};
        record->end =
            (struct replay_time){state->watch.tick_wall_ms, watch_tick_uptime_ms(&state->watch)};
        record->gpus = inventory_size(state);
        record->has_gpus = state->gpu_count > 0;
    }
    node_state_free(state);
    if (existing)
        return error_set(err, -EINVAL, "%s and %s are both histories of %s; give one",
                         existing->path, path, existing->name);
    return record ? 0
                  : error_set(err, -E2BIG, "%s exceeds the limit of %d nodes", path, RECORDS_MAX);
}

void log_event_clear(struct log_event *event)
{
    free(STEAL(event->text));
    json_decref(STEAL(event->line));
}

void records_clear(struct records *records)
{
    for (size_t i = 0; i < records->count; i++) {
        struct record *record = records->items[i];
        for (size_t j = 0; j < record->event_count; j++)
            log_event_clear(&record->events[j]);
        json_decref(record->range.start);
        free(record->events);
        free(record->path);
        free(record->name);
        free(record);
    }
    free(records->items);
    map_clear(&records->by_name);
}

int record_start(const struct record *record, struct node_state **out, struct settings_hash *hash,
                 struct error *err)
{
    if (!record->range.start) {
        *out = node_state_new(record->name);
        return 0;
    }
    struct node_state *state = load_state(record->path, record->range.start, err);
    if (!state)
        return -EINVAL;
    for (size_t i = state->fault_count; i-- > 0;)
        if (state->faults[i]->key.drill)
            node_state_remove(state, state->faults[i]);
    text_copy(hash->text, sizeof hash->text,
              span_of(json_path_text(record->range.start, "prints")));
    *out = state;
    return 0;
}
