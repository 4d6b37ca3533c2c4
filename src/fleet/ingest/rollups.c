/* SPDX-License-Identifier: Apache-2.0 */
#include "fleet/ingest/rollups.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/json_path.h"
#include "base/text.h"
#include "fleet/db/schema.h"

enum {
    CATCH_UP_EVENTS = 2000,
    HASH_LENGTH = 16,
};

static const int64_t widths_ms[] = {SECOND_MS, MINUTE_MS, HOUR_MS};

/* One row of the points table. Each retention step has separate rows, so an event's count expires
 * with the event, and an expired event that is sent again is counted only once. */
struct point {
    int64_t width_ms, start_ms, received_ms;
    size_t metric;
    struct bucket bucket;
    char key[]; /* ends with a newline and the cluster name */
};

void counter_begin(struct counter *counter, struct sql *db, const struct fleet *fleet)
{
    const struct metric_set *set = &fleet->metrics;
    *counter = (struct counter){db, set, .step_ms = fleet_retention_step_ms(fleet),
                                .progress = note_read(db, "counted") ?: json_object(),
                                .last = note_number(db, "events")};
    for (size_t i = 0; i < set->count; i++) {
        const struct event_metric *row = &set->items[i].row;
        AUTO_FREE char *definition = xasprintf("%s\n%s\n%s", row->name, row->pattern, row->value);
        counter->hashes[i] = digest_of(definition);
        counter->hashes[i].text[HASH_LENGTH] = '\0';
        counter->counted[i] = json_path_integer(counter->progress, counter->hashes[i].text);
    }
}

static void add_hit(struct counter *counter, const struct entry *entry, struct metric_hit hit,
                    int64_t width_ms)
{
    char key[NODE_NAME_SIZE + 96];
    int64_t start_ms = entry->time_ms - entry->time_ms % width_ms;
    int64_t received_ms = entry->received_ms - entry->received_ms % counter->step_ms;
    text_format(key, sizeof key, "%" PRId64 " %" PRId64 " %" PRId64 " %zu\n%s", width_ms, start_ms,
                received_ms, hit.metric, entry->cluster.text);
    struct point *point = map_get(&counter->unwritten, span_of(key));
    if (!point) {
        point = xcalloc(1, sizeof *point + strlen(key) + 1);
        *point = (struct point){width_ms, start_ms, received_ms, hit.metric};
        memcpy(point->key, key, strlen(key) + 1);
        map_add(&counter->unwritten, point->key, point);
    }
    struct bucket value = bucket_of(hit.value);
    bucket_merge(&point->bucket, &value);
}

/* Adds event `number` to the metrics that have counted up to `after`, but not up to `number`. */
static void count_event(struct counter *counter, const struct entry *entry, int64_t after,
                        int64_t number)
{
    struct metric_hit hits[METRICS_MAX];
    size_t hit_count = metric_set_match(counter->set, entry->event, hits);
    for (const struct metric_hit *hit = hits; hit < hits + hit_count; hit++) {
        int64_t counted = counter->counted[hit->metric];
        if (counted >= after && counted < number)
            for (size_t i = 0; i < ARRAY_LEN(widths_ms); i++)
                add_hit(counter, entry, *hit, widths_ms[i]);
    }
}

static void advance(struct counter *counter, int64_t after, int64_t number)
{
    for (size_t i = 0; i < counter->set->count; i++)
        if (counter->counted[i] >= after)
            counter->counted[i] = MAX(counter->counted[i], number);
}

void counter_add(struct counter *counter, const struct entry *entry)
{
    int64_t after = counter->last++;
    count_event(counter, entry, after, counter->last);
    advance(counter, after, counter->last);
}

static int64_t lowest_counted(const struct counter *counter)
{
    int64_t counted = counter->last;
    for (size_t i = 0; i < counter->set->count; i++)
        counted = MIN(counted, counter->counted[i]);
    return counted;
}

bool counter_catch_up(struct counter *counter)
{
    struct sql *db = counter->db;
    int64_t after = lowest_counted(counter), number = counter->last; /* if all have expired */
    if (after == counter->last)
        return false;
    sql_query(db, SQL("SELECT seq, received_ms, body FROM events WHERE seq > $1 ORDER BY seq"
                      " LIMIT $2",
                      SQL_INTEGER(after), SQL_INTEGER(CATCH_UP_EVENTS)));
    while (sql_next(db)) {
        AUTO(entry_clear) struct entry entry = {0};
        number = sql_integer(db, 0);
        if (entry_parse(&entry, span_of(sql_text(db, 2)), sql_integer(db, 1),
                        &(struct error){""}) == 0)
            count_event(counter, &entry, after, number);
    }
    advance(counter, after, number);
    return true;
}

static void write_point(const struct counter *counter, const struct point *point)
{
    sql_run(counter->db,
            SQL("INSERT INTO points VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)"
                " ON CONFLICT (width_ms, start_ms, metric, cluster, received_ms) DO UPDATE SET"
                " samples = points.samples + $5, total = points.total + $6,"
                " low = CASE WHEN points.low < $7 THEN points.low ELSE $7 END,"
                " high = CASE WHEN points.high > $8 THEN points.high ELSE $8 END",
                SQL_INTEGER(point->width_ms), SQL_INTEGER(point->start_ms),
                SQL_TEXT(counter->hashes[point->metric].text),
                SQL_TEXT(strchr(point->key, '\n') + 1), SQL_INTEGER(point->bucket.count),
                SQL_REAL(point->bucket.sum), SQL_REAL(point->bucket.min),
                SQL_REAL(point->bucket.max), SQL_INTEGER(point->received_ms)));
}

void counter_end(struct counter *counter)
{
    struct point *point;
    for (size_t position = 0; (point = map_next(&counter->unwritten, &position)); free(point))
        write_point(counter, point);
    map_clear(&counter->unwritten);

    for (size_t i = 0; i < counter->set->count; i++)
        json_object_set_new(counter->progress, counter->hashes[i].text,
                            json_integer(counter->counted[i]));
    note_write(counter->db, "counted", STEAL(counter->progress));
    note_write(counter->db, "events", json_integer(counter->last));
}

struct reader {
    const struct query *query;
    struct counter counter;
    struct tally *tally;
};

static void read_rows(struct reader *reader, int64_t width_ms, int64_t from_ms, int64_t to_ms)
{
    struct sql *db = reader->query->db;
    sql_query(db, SQL("SELECT metric, start_ms, total, low, high, samples FROM points"
                      " WHERE width_ms = $1 AND start_ms >= $2 AND start_ms < $3"
                      " AND ($4 = '' OR cluster = $4)",
                      SQL_INTEGER(width_ms), SQL_INTEGER(from_ms), SQL_INTEGER(to_ms),
                      SQL_TEXT(reader->query->cluster)));
    while (sql_next(db)) {
        const char *hash = sql_text(db, 0);
        struct bucket bucket = {sql_real(db, 2), sql_real(db, 3), sql_real(db, 4),
                                (uint64_t)sql_integer(db, 5)};
        for (size_t i = 0; i < reader->counter.set->count; i++)
            if (strcmp(reader->counter.hashes[i].text, hash) == 0)
                tally_add(reader->tally, i, sql_integer(db, 1), &bucket);
    }
}

/* Uses the widest rows possible in the middle of the range, and narrower rows at both ends. */
bool rollups_read(const struct query *query, struct tally *tally)
{
    struct reader reader = {query, .tally = tally};
    counter_begin(&reader.counter, query->db, query->fleet);
    json_decref(reader.counter.progress);
    int64_t from_ms = query->from_ms, to_ms = query->to_ms;
    tally_init(tally, &query->fleet->metrics);
    tally_cover(tally, from_ms);
    tally_cover(tally, to_ms - 1);

    size_t level = 0;
    for (; level + 1 < ARRAY_LEN(widths_ms); level++) {
        int64_t wider_ms = widths_ms[level + 1];
        int64_t inner_from_ms = roundup(from_ms, wider_ms), inner_to_ms = to_ms - to_ms % wider_ms;
        if (wider_ms > tally->period_ms || inner_from_ms >= inner_to_ms)
            break;
        read_rows(&reader, widths_ms[level], from_ms, inner_from_ms);
        read_rows(&reader, widths_ms[level], inner_to_ms, to_ms);
        from_ms = inner_from_ms;
        to_ms = inner_to_ms;
    }
    read_rows(&reader, widths_ms[level], from_ms, to_ms);
    return lowest_counted(&reader.counter) == reader.counter.last;
}
