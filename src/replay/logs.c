/* SPDX-License-Identifier: Apache-2.0 */
/* Saved logs as records. They come rotated, reversed and overlapping, so each node's events are
 * gathered, put in order of time, and rid of what is told twice. */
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

/* Two tellings of an event may be this far apart by their clocks. */
#define RETOLD_WITHIN_MS MINUTE_MS

enum {
    LINE_BYTES_PER_EVENT = 1024 /* no line of the kernel's is longer, but a file's may be */
};

struct gathering {
    struct records *records;
    size_t events;
    struct error trouble;
};

/* A storm costs one event a minute. */
static bool joins_run(struct logged *last, const struct logged *next)
{
    bool joins = last->run >= RECORDER_REPEATS_KEPT &&
                 last->time_ms / MINUTE_MS == next->time_ms / MINUTE_MS;
    if (joins) {
        last->count = MIN(last->count + next->count, UINT32_MAX);
        last->time_ms = MAX(last->time_ms, next->time_ms);
    }
    return joins;
}

static void add_event(struct gathering *gathering, struct record *record,
                      const struct observation *seen)
{
    bool is_line = seen->kind >= OBSERVED_XID && seen->kind <= OBSERVED_MESSAGE;
    bool dated = seen->time_ms > TIME_UNKNOWN;
    struct logged next = {
        .time_ms = dated ? seen->time_ms : TIME_UNKNOWN,
        .count = MIN(seen->count, UINT32_MAX),
        .print = is_line || seen->kind == OBSERVED_DRIVER_LOAD ? span_hash(seen->text) : 0,
        .telling = seen->telling,
        .position = (uint32_t)record->logged_count,
        .retold = seen->retold,
        .dated = dated,
    };
    record->undated += is_line && !dated;
    record->of_earlier_boots += is_line && seen->boot == BOOT_EARLIER;

    struct logged *last = record->logged_count ? &record->logged[record->logged_count - 1] : NULL;
    if (last && next.print && next.print == last->print && next.telling == last->telling) {
        if (joins_run(last, &next))
            return;
        next.run = last->run + 1;
    }
    size_t line_length = observation_is_sites(seen) ? span_len(seen->text) : 0;
    gathering->events += 1 + line_length / LINE_BYTES_PER_EVENT;
    if (gathering->events > RECORD_LOGGED_MAX) {
        error_write(&gathering->trouble, "the logs pass the limit of %d events", RECORD_LOGGED_MAX);
        return;
    }
    json_auto_t *saved = observation_save(seen);
    next.text = xcheck(json_dumps(saved, JSON_COMPACT));
    if (line_length && !span_equals(seen->text, json_path_text(saved, "text")))
        next.line = xcheck(json_stringn_nocheck(seen->text.at, line_length));
    record->logged = xgrow(record->logged, record->logged_count, sizeof next);
    record->logged[record->logged_count++] = next;
}

static void gather(void *context, const struct observation *seen)
{
    struct gathering *gathering = context;
    if (gathering->trouble.text[0])
        return;
    struct record *record = map_get(&gathering->records->by_name, span_of(seen->node));
    if (!record)
        record = records_add(gathering->records, seen->node);

    if (!record)
        error_write(&gathering->trouble, "the logs pass the limit of %d nodes", RECORDS_MAX);
    else if (record->path)
        error_write(&gathering->trouble, "%s is both in a log and in %s; give one", record->name,
                    record->path);
    else
        add_event(gathering, record, seen);
}

/* What has no date takes that of the event before it, or failing that the first. */
static void fill_in_dates(struct record *record)
{
    int64_t time_ms = TIME_UNKNOWN;
    for (size_t i = 0; time_ms == TIME_UNKNOWN && i < record->logged_count; i++)
        time_ms = record->logged[i].time_ms;
    record->is_timeless = time_ms == TIME_UNKNOWN;

    for (size_t i = 0; i < record->logged_count; i++) {
        struct logged *logged = &record->logged[i];
        time_ms = logged->time_ms = logged->dated ? logged->time_ms : time_ms;
    }
}

static int compare_times(const void *left, const void *right)
{
    const struct logged *a = left, *b = right;
    if (a->time_ms != b->time_ms)
        return a->time_ms < b->time_ms ? -1 : 1;
    return a->position < b->position ? -1 : 1;
}

static bool retells(const struct logged *later, const struct logged *first)
{
    return later->telling != first->telling && (later->retold || first->retold) &&
           (!later->dated || !first->dated || later->time_ms - first->time_ms <= RETOLD_WITHIN_MS);
}

static void drop_retold(struct record *record)
{
    json_auto_t *latest = json_object(); /* each print, to where it was last kept */
    size_t kept = 0;
    for (size_t i = 0; i < record->logged_count; i++) {
        struct logged logged = record->logged[i];
        char print[24];
        text_format(print, sizeof print, "%" PRIx64, logged.print);
        const json_t *where = logged.print ? json_object_get(latest, print) : NULL;
        if (where && retells(&logged, &record->logged[json_integer_value(where)])) {
            logged_clear(&logged);
            continue;
        }
        json_object_set_new(latest, print, json_integer((json_int_t)kept));
        record->logged[kept++] = logged;
    }
    record->logged_count = kept;
}

/* A node that has fallen silent is in none of the later files of a rotated log. */
static void end_together(struct gathering *gathering, size_t first)
{
    const struct records *records = gathering->records;
    int64_t end_ms = TIME_UNKNOWN;
    for (size_t i = first; i < records->count; i++)
        end_ms = MAX(end_ms, records->items[i]->end.wall_ms);

    for (size_t i = first; i < records->count; i++) {
        struct record *record = records->items[i];
        if (record->is_timeless || record->end.wall_ms == end_ms)
            continue;
        add_event(gathering, record,
                  &(struct observation){OBSERVED_TICK, record->name, .time_ms = end_ms});
        record->end.wall_ms = end_ms;
    }
}

int records_add_logs(struct records *records, const struct policy *patterns, char *const *paths,
                     size_t count, void (*complain)(const struct error *err), struct error *err)
{
    struct gathering gathering = {records};
    size_t first = records->count;
    size_t failures =
        scan_files(patterns, (struct observer){gather, &gathering}, paths, count, complain);
    if (gathering.trouble.text[0])
        return error_set(err, -EINVAL, "%s", gathering.trouble.text);
    if (failures)
        return error_set(err, -EINVAL, "nothing was replayed, since %zu source%s could not be read",
                         failures, plural(failures));

    int64_t end_ms = TIME_UNKNOWN;
    for (size_t i = first; i < records->count; i++) {
        struct record *record = records->items[i];
        fill_in_dates(record);
        qsort(record->logged, record->logged_count, sizeof *record->logged, compare_times);
        drop_retold(record);
        record->end.wall_ms = record->logged[record->logged_count - 1].time_ms;
        record->has_gpus = true;
    }
    end_together(&gathering, first);
    if (gathering.trouble.text[0])
        return error_set(err, -EINVAL, "%s", gathering.trouble.text);
    for (size_t i = 0; i < records->count; i++)
        end_ms = MAX(end_ms, records->items[i]->end.wall_ms);

    /* A node with no date at all takes its turn at the budget after the others. */
    for (size_t i = first; i < records->count; i++)
        for (size_t j = 0; records->items[i]->is_timeless && j < records->items[i]->logged_count;
             j++)
            records->items[i]->logged[j].time_ms = end_ms + 1;
    return 0;
}
