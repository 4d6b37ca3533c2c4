/* SPDX-License-Identifier: Apache-2.0 */
#include "replay/cursor.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/json_path.h"
#include "base/text.h"

static void enqueue(struct replay_cursor *cursor, struct replay_step step)
{
    cursor->queue[cursor->queued++] = step;
    cursor->last = step.at;
}

/* When an agent stops, its last tick is not stored as an observation, so it is added here. */
static void enqueue_last_tick(struct replay_cursor *cursor, struct replay_time at)
{
    if (cursor->last.wall_ms != TIME_UNKNOWN && at.uptime_ms > cursor->last.uptime_ms)
        enqueue(cursor, (struct replay_step){STEP_TICK, at});
}

int replay_cursor_damaged(const struct replay_cursor *cursor, struct error *err)
{
    const struct record *record = cursor->record;
    error_prefix(err, "%s is damaged near observation %" PRId64,
                 record->path ? record->path : record->name, record->range.after + cursor->taken);
    return -EINVAL;
}

/* Most rows differ from the previous row of their source only in the timestamps, which come first.
 * So the rest of the row is parsed once and cached. The caller owns the result, which may be
 * NULL. */
static json_t *parse_text(struct replay_cursor *cursor, const char *text)
{
    const char *suffix = strstr(text, ",\"count\":1,\"");
    AUTO_FREE char *start = suffix ? xasprintf("%.*s}", (int)(suffix - text), text) : NULL;
    json_t *saved = start ? json_loads(start, 0, NULL) : NULL;
    int source = text_index(source_names, json_path_text(saved, "source"));
    if (!suffix || source < 0) {
        json_decref(saved);
        return json_loads(text, 0, NULL);
    }

    struct row_suffix *last = &cursor->suffixes[source];
    if (!last->text || strcmp(last->text + 1, suffix + 1) != 0) {
        free(last->text);
        json_decref(last->members);
        last->text = xasprintf("{%s", suffix + 1);
        last->members = json_loads(last->text, 0, NULL);
    }
    if (json_object_update(saved, last->members) < 0)
        json_decref(STEAL(saved));
    return saved;
}

/* Returns the row (borrowed), or NULL if it is not a JSON object. */
static json_t *parse_row(struct replay_cursor *cursor, size_t index)
{
    while (json_array_size(cursor->parsed) <= index - cursor->row) {
        const json_t *text =
            json_array_get(cursor->rows, cursor->row + json_array_size(cursor->parsed));
        json_t *parsed = parse_text(cursor, json_string_value(text));
        json_array_append_new(cursor->parsed, parsed ? parsed : json_null());
    }
    json_t *row = json_array_get(cursor->parsed, index - cursor->row);
    return json_is_object(row) ? row : NULL;
}

static int enqueue_row(struct replay_cursor *cursor, json_t *saved, struct error *err)
{
    static const char *const times[] = {"time_ms",         "uptime_ms",     "for_ms",
                                        "timeout_ms",      "since_boot_ms", "ticked_ms",
                                        "ticked_uptime_ms"};
    for (size_t i = 0; i < ARRAY_LEN(times); i++)
        if (!record_time_fits(json_path_integer(saved, times[i])))
            return error_set(err, -EINVAL, "its \"%s\" is out of range", times[i]);

    struct replay_time at = {json_path_integer(saved, "time_ms"),
                             json_path_integer(saved, "uptime_ms")};
    if (json_path_equals(saved, "kind", "gap")) {
        enqueue(cursor, (struct replay_step){STEP_LOST, cursor->last});
        return 0;
    }
    /* Skip drills, and the budget's answers, which were for the recorded policy. */
    if (json_path_integer(saved, "drill") || json_path_equals(saved, "kind", "clearance"))
        return 0;
    if (json_path_equals(saved, "kind", "watch"))
        enqueue_last_tick(cursor,
                          (struct replay_time){json_path_integer(saved, "ticked_ms"),
                                               json_path_integer(saved, "ticked_uptime_ms")});
    /* A log line has the time when it was written, but the agent may have read it much later. */
    if (json_path_equals(saved, "source", source_names[SOURCE_KERNEL_LOG]))
        at.wall_ms = MIN(cursor->last.wall_ms + MAX(at.uptime_ms - cursor->last.uptime_ms, 0),
                         RECORD_TIME_MAX_MS);

    bool is_tick = json_path_equals(saved, "kind", "tick");
    enqueue(cursor,
            is_tick ? (struct replay_step){STEP_TICK, at}
                    : (struct replay_step){STEP_OBSERVATION, at, json_incref(saved),
                                           json_incref(json_array_get(cursor->rows, cursor->row))});
    return 0;
}

static int take_row(struct replay_cursor *cursor, struct error *err)
{
    const struct record *record = cursor->record;
    int64_t after = record->range.after + cursor->taken;
    if (after >= record->range.last) {
        enqueue_last_tick(cursor, record->end);
        cursor->ended = true;
        return 0;
    }
    if (cursor->row == json_array_size(cursor->rows)) {
        json_decref(STEAL(cursor->rows));
        cursor->row = 0;
        cursor->parsed = cursor->parsed ? cursor->parsed : json_array();
        int rc = record_read_rows(record, after, &cursor->rows, err);
        if (rc < 0)
            return rc;
    }

    cursor->taken++;
    json_t *saved = parse_row(cursor, cursor->row);
    int rc = saved ? enqueue_row(cursor, saved, err) : error_set(err, -EINVAL, "it is not JSON");
    json_array_remove(cursor->parsed, 0);
    cursor->row++;
    return rc < 0 ? replay_cursor_damaged(cursor, err) : 0;
}

/* Queues a log event between ticks, as an agent would see it. Its date also serves as the
 * uptime. */
static void take_log_event(struct replay_cursor *cursor)
{
    const struct record *record = cursor->record;
    const struct log_event *event = &record->events[cursor->taken++];
    struct replay_time at = {event->time_ms, event->time_ms};
    json_t *saved = xcheck(json_loads(event->text, 0, NULL));
    json_object_set_new(saved, "count", json_integer((json_int_t)event->count));
    json_object_set_new(saved, "time_ms", json_integer(at.wall_ms));

    cursor->ended = (size_t)cursor->taken == record->event_count;
    if (at.wall_ms > cursor->last.wall_ms)
        enqueue(cursor, (struct replay_step){STEP_TICK, at});
    enqueue(cursor, (struct replay_step){STEP_OBSERVATION, at, saved, .line = event->line});
    if (cursor->ended || event[1].time_ms > at.wall_ms)
        enqueue(cursor, (struct replay_step){STEP_TICK, at});
}

int replay_cursor_fill(struct replay_cursor *cursor, struct error *err)
{
    int rc = 0;
    while (rc == 0 && !cursor->queued && !cursor->ended) {
        if (cursor->record->path)
            rc = take_row(cursor, err);
        else
            take_log_event(cursor);
    }
    return rc;
}

void replay_cursor_advance(struct replay_cursor *cursor)
{
    json_decref(cursor->queue[0].saved);
    json_decref(cursor->queue[0].text);
    memmove(cursor->queue, cursor->queue + 1, --cursor->queued * sizeof *cursor->queue);
}

static bool may_change_reading(const json_t *saved, enum source source)
{
    return json_path_equals(saved, "source", source_names[source]) ||
           json_path_equals(saved, "kind", "watch") || json_path_equals(saved, "kind", "gap");
}

bool replay_cursor_is_unchanged(struct replay_cursor *cursor, enum source source,
                                int64_t until_uptime_ms)
{
    for (size_t i = 0; i < cursor->queued; i++) {
        if (cursor->queue[i].at.uptime_ms > until_uptime_ms)
            return true;
        if (may_change_reading(cursor->queue[i].saved, source))
            return false;
    }
    for (size_t i = cursor->row; i < json_array_size(cursor->rows); i++) {
        const json_t *saved = parse_row(cursor, i);
        if (json_path_integer(saved, "uptime_ms") > until_uptime_ms)
            return true;
        if (!saved || may_change_reading(saved, source))
            return false;
    }
    const struct record *record = cursor->record;
    int64_t unread = (int64_t)(json_array_size(cursor->rows) - cursor->row);
    return record->range.after + cursor->taken + unread >= record->range.last &&
           record->end.uptime_ms > until_uptime_ms;
}

void replay_cursor_clear(struct replay_cursor *cursor)
{
    while (cursor->queued)
        replay_cursor_advance(cursor);
    for (size_t i = 0; i < SOURCE_COUNT; i++) {
        free(STEAL(cursor->suffixes[i].text));
        json_decref(STEAL(cursor->suffixes[i].members));
    }
    json_decref(STEAL(cursor->parsed));
    json_decref(STEAL(cursor->rows));
}
