/* SPDX-License-Identifier: Apache-2.0 */
#include "replay/record.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/json_path.h"
#include "base/text.h"
#include "engine/recorder.h"
#include "engine/scan.h"
#include "judge/checkpoint.h"
#include "judge/gpu/inventory.h"
#include "store/database.h"

/* The timestamps of one event in two logs may differ by this much. */
#define DUPLICATE_WITHIN_MS MINUTE_MS

enum {
    RECORDS_MAX = 100000,
    RECORD_EVENTS_MAX = 2000000, /* in all logs together */
    LINE_BYTES_PER_EVENT = 1024, /* kernel lines are never longer, but a file's lines may be */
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

/* Returns NULL if the name is already there, or if there are RECORDS_MAX records. */
static struct record *records_add(struct records *records, const char *name)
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

static void log_event_clear(struct log_event *event)
{
    free(STEAL(event->text));
    json_decref(STEAL(event->line));
}

/* Logs may be rotated, out of order or overlapping, so each node's events are collected and sorted
 * by time, and duplicates are removed. */
struct collector {
    struct records *records;
    size_t events;
    struct error error;
};

/* After the first few repeats of a line, the rest are merged into one event per minute. */
static bool merge_repeat(struct log_event *last, const struct log_event *next)
{
    bool merges = last->repeats >= RECORDER_REPEATS_KEPT &&
                  last->time_ms / MINUTE_MS == next->time_ms / MINUTE_MS;
    if (merges) {
        last->count = MIN(last->count + next->count, UINT32_MAX);
        last->time_ms = MAX(last->time_ms, next->time_ms);
    }
    return merges;
}

static void add_event(struct collector *collector, struct record *record,
                      const struct observation *seen)
{
    bool is_line = seen->kind >= OBSERVED_GPU_ERROR && seen->kind <= OBSERVED_MESSAGE;
    bool dated = seen->time_ms > TIME_UNKNOWN;
    struct log_event next = {
        .time_ms = dated ? seen->time_ms : TIME_UNKNOWN,
        .count = MIN(seen->count, UINT32_MAX),
        .hash = is_line || seen->kind == OBSERVED_DRIVER_LOAD ? span_hash(seen->text) : 0,
        .segment = seen->segment,
        .position = (uint32_t)record->event_count,
        .may_repeat = seen->may_repeat,
        .dated = dated,
    };
    record->undated += is_line && !dated;
    record->of_earlier_boots += is_line && seen->boot == BOOT_EARLIER;

    struct log_event *last = record->event_count ? &record->events[record->event_count - 1] : NULL;
    if (last && next.hash && next.hash == last->hash && next.segment == last->segment) {
        if (merge_repeat(last, &next))
            return;
        next.repeats = last->repeats + 1;
    }
    size_t line_length = observation_is_site_match(seen) ? span_len(seen->text) : 0;
    collector->events += 1 + line_length / LINE_BYTES_PER_EVENT;
    if (collector->events > RECORD_EVENTS_MAX) {
        error_write(&collector->error, "the logs exceed the limit of %d events", RECORD_EVENTS_MAX);
        return;
    }
    json_auto_t *saved = observation_save(seen);
    next.text = xcheck(json_dumps(saved, JSON_COMPACT));
    if (line_length && !span_equals(seen->text, json_path_text(saved, "text")))
        next.line = xcheck(json_stringn_nocheck(seen->text.at, line_length));
    record->events = xgrow(record->events, record->event_count, sizeof next);
    record->events[record->event_count++] = next;
}

static void collect(void *context, const struct observation *seen)
{
    struct collector *collector = context;
    if (collector->error.text[0])
        return;
    struct record *record = map_get(&collector->records->by_name, span_of(seen->node));
    if (!record)
        record = records_add(collector->records, seen->node);

    if (!record)
        error_write(&collector->error, "the logs exceed the limit of %d nodes", RECORDS_MAX);
    else if (record->path)
        error_write(&collector->error, "%s is both in a log and in %s; give one", record->name,
                    record->path);
    else
        add_event(collector, record, seen);
}

/* An undated event gets the date of the event before it, or else the first date in the log. */
static void fill_in_dates(struct record *record)
{
    int64_t time_ms = TIME_UNKNOWN;
    for (size_t i = 0; time_ms == TIME_UNKNOWN && i < record->event_count; i++)
        time_ms = record->events[i].time_ms;
    record->has_no_dates = time_ms == TIME_UNKNOWN;

    for (size_t i = 0; i < record->event_count; i++) {
        struct log_event *event = &record->events[i];
        time_ms = event->time_ms = event->dated ? event->time_ms : time_ms;
    }
}

static int compare_times(const void *left, const void *right)
{
    const struct log_event *a = left, *b = right;
    if (a->time_ms != b->time_ms)
        return a->time_ms < b->time_ms ? -1 : 1;
    return a->position < b->position ? -1 : 1;
}

static bool is_duplicate(const struct log_event *later, const struct log_event *first)
{
    return later->segment != first->segment && (later->may_repeat || first->may_repeat) &&
           (!later->dated || !first->dated ||
            later->time_ms - first->time_ms <= DUPLICATE_WITHIN_MS);
}

static void drop_duplicates(struct record *record)
{
    json_auto_t *latest = json_object(); /* maps each hash to the index of its last kept event */
    size_t kept = 0;
    for (size_t i = 0; i < record->event_count; i++) {
        struct log_event event = record->events[i];
        char hash[24];
        text_format(hash, sizeof hash, "%" PRIx64, event.hash);
        const json_t *where = event.hash ? json_object_get(latest, hash) : NULL;
        if (where && is_duplicate(&event, &record->events[json_integer_value(where)])) {
            log_event_clear(&event);
            continue;
        }
        json_object_set_new(latest, hash, json_integer((json_int_t)kept));
        record->events[kept++] = event;
    }
    record->event_count = kept;
}

/* A node that stopped logging is absent from the later files of a rotated log. Its record is
 * extended to the end of all the logs. */
static void extend_to_common_end(struct collector *collector, size_t first)
{
    const struct records *records = collector->records;
    int64_t end_ms = TIME_UNKNOWN;
    for (size_t i = first; i < records->count; i++)
        end_ms = MAX(end_ms, records->items[i]->end.wall_ms);

    for (size_t i = first; i < records->count; i++) {
        struct record *record = records->items[i];
        if (record->has_no_dates || record->end.wall_ms == end_ms)
            continue;
        add_event(collector, record,
                  &(struct observation){OBSERVED_TICK, record->name, .time_ms = end_ms});
        record->end.wall_ms = end_ms;
    }
}

int records_add_logs(struct records *records, const struct policy *patterns, char *const *paths,
                     size_t count, void (*on_error)(const struct error *err), struct error *err)
{
    struct collector collector = {records};
    size_t first = records->count;
    size_t failures =
        scan_files(patterns, (struct observer){collect, &collector}, paths, count, on_error);
    if (collector.error.text[0])
        return error_set(err, -EINVAL, "%s", collector.error.text);
    if (failures)
        return error_set(err, -EINVAL, "nothing was replayed, since %zu source%s could not be read",
                         failures, plural(failures));

    int64_t end_ms = TIME_UNKNOWN;
    for (size_t i = first; i < records->count; i++) {
        struct record *record = records->items[i];
        fill_in_dates(record);
        qsort(record->events, record->event_count, sizeof *record->events, compare_times);
        drop_duplicates(record);
        record->end.wall_ms = record->events[record->event_count - 1].time_ms;
        record->has_gpus = true;
    }
    extend_to_common_end(&collector, first);
    if (collector.error.text[0])
        return error_set(err, -EINVAL, "%s", collector.error.text);
    for (size_t i = 0; i < records->count; i++)
        end_ms = MAX(end_ms, records->items[i]->end.wall_ms);

    /* A node with no dates is replayed last, so the other nodes use the budget first. */
    for (size_t i = first; i < records->count; i++)
        for (size_t j = 0; records->items[i]->has_no_dates && j < records->items[i]->event_count;
             j++)
            records->items[i]->events[j].time_ms = end_ms + 1;
    return 0;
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
