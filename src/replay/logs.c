/* SPDX-License-Identifier: Apache-2.0 */
/* Turns saved logs into records. Logs may be rotated, out of order or overlapping, so each node's
 * events are collected and sorted by time, and duplicates are removed. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/json_path.h"
#include "base/text.h"
#include "engine/recorder.h"
#include "engine/scan.h"
#include "replay/record.h"

/* The timestamps of one event in two logs may differ by this much. */
#define DUPLICATE_WITHIN_MS MINUTE_MS

enum {
    LINE_BYTES_PER_EVENT = 1024 /* kernel lines are never longer, but a file's lines may be */
};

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
        .telling = seen->telling,
        .position = (uint32_t)record->event_count,
        .retold = seen->retold,
        .dated = dated,
    };
    record->undated += is_line && !dated;
    record->of_earlier_boots += is_line && seen->boot == BOOT_EARLIER;

    struct log_event *last = record->event_count ? &record->events[record->event_count - 1] : NULL;
    if (last && next.hash && next.hash == last->hash && next.telling == last->telling) {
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
    return later->telling != first->telling && (later->retold || first->retold) &&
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
