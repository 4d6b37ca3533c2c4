/* SPDX-License-Identifier: Apache-2.0 */
#include "replay/cursor.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/json_path.h"
#include "base/text.h"

static int64_t number(const json_t *saved, const char *key)
{
    return json_integer_value(json_object_get(saved, key));
}

static void enqueue(struct replay_cursor *head, struct replay_step step)
{
    head->queue[head->queued++] = step;
    head->last = step.at;
}

/* A writer that stops does not keep its last tick among the observations. */
static void enqueue_last_tick(struct replay_cursor *head, struct moment at)
{
    if (head->last.wall_ms != TIME_UNKNOWN && at.uptime_ms > head->last.uptime_ms)
        enqueue(head, (struct replay_step){STEP_TICK, at});
}

static int damaged(const struct replay_cursor *head, struct error *err)
{
    const struct record *record = head->record;
    error_prefix(err, "%s is damaged near observation %" PRId64,
                 record->path ? record->path : record->name, record->reader.after + head->taken);
    return -EINVAL;
}

/* Most of a history is readings that differ from their source's last only in the clocks, which come
 * first. What follows those is parsed once. The caller owns the result, which may be NULL. */
static json_t *parse_text(struct replay_cursor *head, const char *text)
{
    const char *rest = strstr(text, ",\"count\":1,\"");
    AUTO_FREE char *start = rest ? xasprintf("%.*s}", (int)(rest - text), text) : NULL;
    json_t *saved = start ? json_loads(start, 0, NULL) : NULL;
    int source = text_index(source_names, json_path_text(saved, "source"));
    if (!rest || source < 0) {
        json_decref(saved);
        return json_loads(text, 0, NULL);
    }

    struct parsed_rest *last = &head->rests[source];
    if (!last->text || strcmp(last->text + 1, rest + 1) != 0) {
        free(last->text);
        json_decref(last->members);
        last->text = xasprintf("{%s", rest + 1);
        last->members = json_loads(last->text, 0, NULL);
    }
    if (json_object_update(saved, last->members) < 0)
        json_decref(STEAL(saved));
    return saved;
}

/* Lends the row as an object; or returns NULL if it is none. */
static json_t *parse_row(struct replay_cursor *head, size_t index)
{
    while (json_array_size(head->parsed) <= index - head->row) {
        const json_t *text = json_array_get(head->rows, head->row + json_array_size(head->parsed));
        json_t *parsed = parse_text(head, json_string_value(text));
        json_array_append_new(head->parsed, parsed ? parsed : json_null());
    }
    json_t *row = json_array_get(head->parsed, index - head->row);
    return json_is_object(row) ? row : NULL;
}

static int enqueue_row(struct replay_cursor *head, json_t *saved, struct error *err)
{
    static const char *const times[] = {"time_ms",         "uptime_ms",     "for_ms",
                                        "timeout_ms",      "since_boot_ms", "ticked_ms",
                                        "ticked_uptime_ms"};
    for (size_t i = 0; i < ARRAY_LEN(times); i++)
        if (!record_time_fits(number(saved, times[i])))
            return error_set(err, -EINVAL, "its \"%s\" is out of range", times[i]);

    struct moment at = {number(saved, "time_ms"), number(saved, "uptime_ms")};
    if (json_path_equals(saved, "kind", "gap")) {
        enqueue(head, (struct replay_step){STEP_LOST, head->last});
        return 0;
    }
    /* What the budget said was said to another policy. */
    if (number(saved, "drill") || json_path_equals(saved, "kind", "clearance"))
        return 0;
    if (json_path_equals(saved, "kind", "watch"))
        enqueue_last_tick(
            head, (struct moment){number(saved, "ticked_ms"), number(saved, "ticked_uptime_ms")});
    /* A line's date is when it was written, and it may have been read much later. */
    if (json_path_equals(saved, "source", source_names[SOURCE_KERNEL_LOG]))
        at.wall_ms = MIN(head->last.wall_ms + MAX(at.uptime_ms - head->last.uptime_ms, 0),
                         RECORD_TIME_MAX_MS);

    bool is_tick = json_path_equals(saved, "kind", "tick");
    enqueue(head, is_tick
                      ? (struct replay_step){STEP_TICK, at}
                      : (struct replay_step){STEP_OBSERVATION, at, json_incref(saved),
                                             json_incref(json_array_get(head->rows, head->row))});
    return 0;
}

static int take_row(struct replay_cursor *head, struct error *err)
{
    const struct record *record = head->record;
    int64_t after = record->reader.after + head->taken;
    if (after >= record->reader.last) {
        enqueue_last_tick(head, record->end);
        head->ended = true;
        return 0;
    }
    if (head->row == json_array_size(head->rows)) {
        json_decref(STEAL(head->rows));
        head->row = 0;
        head->parsed = head->parsed ? head->parsed : json_array();
        int rc = history_reader_read_observations(record->path, after, record->reader.last,
                                                  &head->rows, err);
        if (rc < 0)
            return rc;
    }

    head->taken++;
    json_t *saved = parse_row(head, head->row);
    int rc = saved ? enqueue_row(head, saved, err) : error_set(err, -EINVAL, "it is not JSON");
    json_array_remove(head->parsed, 0);
    head->row++;
    return rc < 0 ? damaged(head, err) : 0;
}

/* As an agent would have met it, with the date for its boot clock. */
static void take_logged(struct replay_cursor *head)
{
    const struct record *record = head->record;
    const struct logged *logged = &record->logged[head->taken++];
    struct moment at = {logged->time_ms, logged->time_ms};
    json_t *saved = xcheck(json_loads(logged->text, 0, NULL));
    json_object_set_new(saved, "count", json_integer((json_int_t)logged->count));
    json_object_set_new(saved, "time_ms", json_integer(at.wall_ms));

    head->ended = (size_t)head->taken == record->logged_count;
    if (at.wall_ms > head->last.wall_ms)
        enqueue(head, (struct replay_step){STEP_TICK, at});
    enqueue(head, (struct replay_step){STEP_OBSERVATION, at, saved, .line = logged->line});
    if (head->ended || logged[1].time_ms > at.wall_ms)
        enqueue(head, (struct replay_step){STEP_TICK, at});
}

int replay_cursor_peek(struct replay_cursor *head, const struct replay_step **out,
                       struct error *err)
{
    int rc = 0;
    while (rc == 0 && !head->queued && !head->ended) {
        if (head->record->path)
            rc = take_row(head, err);
        else
            take_logged(head);
    }
    *out = &head->queue[0];
    return rc < 0 ? rc : head->queued > 0;
}

void replay_cursor_pass(struct replay_cursor *head)
{
    json_decref(head->queue[0].saved);
    json_decref(head->queue[0].text);
    memmove(head->queue, head->queue + 1, --head->queued * sizeof *head->queue);
}

static bool interrupts(const json_t *saved, enum source source)
{
    return json_path_equals(saved, "source", source_names[source]) ||
           json_path_equals(saved, "kind", "watch") || json_path_equals(saved, "kind", "gap");
}

bool replay_cursor_sees_quiet(struct replay_cursor *head, enum source source,
                              int64_t until_uptime_ms)
{
    for (size_t i = 0; i < head->queued; i++) {
        if (head->queue[i].at.uptime_ms > until_uptime_ms)
            return true;
        if (interrupts(head->queue[i].saved, source))
            return false;
    }
    for (size_t i = head->row; i < json_array_size(head->rows); i++) {
        const json_t *saved = parse_row(head, i);
        if (number(saved, "uptime_ms") > until_uptime_ms)
            return true;
        if (!saved || interrupts(saved, source))
            return false;
    }
    const struct record *record = head->record;
    int64_t unread = (int64_t)(json_array_size(head->rows) - head->row);
    return record->reader.after + head->taken + unread >= record->reader.last &&
           record->end.uptime_ms > until_uptime_ms;
}

void replay_cursor_clear(struct replay_cursor *head)
{
    while (head->queued)
        replay_cursor_pass(head);
    for (size_t i = 0; i < SOURCE_COUNT; i++) {
        free(STEAL(head->rests[i].text));
        json_decref(STEAL(head->rests[i].members));
    }
    json_decref(STEAL(head->parsed));
    json_decref(STEAL(head->rows));
}

int replay_cursor_load(const struct replay_cursor *head, const json_t *saved,
                       struct kept_observation *out, struct error *err)
{
    return observation_load(saved, out, err) < 0 ? damaged(head, err) : 0;
}
