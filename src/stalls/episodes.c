/* SPDX-License-Identifier: Apache-2.0 */
#include "stalls/episodes.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/json_path.h"
#include "base/text.h"
#include "stalls/csv.h"

#define NODE_NAMES "node|node_name|hostname|host|client"

enum column {
    NODE,
    FILESYSTEM,
    START,
    END,
    CLUSTER,
    CAMPAIGN,
    JOBS_HIT,
    OUTCOME,
    BUSY_HOURS,
    COLUMNS,
};

static const char *const columns[COLUMNS] = {
    [NODE] = NODE_NAMES,
    [FILESYSTEM] = "filesystem|fs|mount|mount_point",
    [START] = "start|start_time|started|started_at|start_utc|begin",
    [END] = "end|end_time|ended|ended_at|end_utc|stop",
    [CLUSTER] = "cluster",
    [CAMPAIGN] = "campaign",
    [JOBS_HIT] = "jobs_hit|jobs",
    [OUTCOME] = "outcome",
    [BUSY_HOURS] = "busy_hours",
};

/* Dates are stored as parsed day first. This holds an episode's times if month first differs. */
struct month_first_times {
    size_t index;
    int64_t start_ms, end_ms;
};

struct file {
    struct episodes *episodes;
    size_t ruled_out_at[DATE_ORDERS]; /* the first line that does not fit each order, or 0 */
    struct month_first_times *month_first;
    size_t month_first_count;
    struct error ambiguity; /* the error for the first ambiguous date */
};

/* Keeps one printable copy of each text, so equal texts are equal pointers. */
static int intern_text(struct episodes *episodes, struct span text, const char **out,
                       struct error *err)
{
    char clean[EPISODE_TEXT_SIZE];
    if ((*out = map_get(&episodes->texts, text)))
        return 0;
    text_clean(clean, sizeof clean, text);
    if ((*out = map_get(&episodes->texts, span_of(clean))))
        return 0;

    episodes->text_bytes += strlen(clean);
    if (episodes->texts.count == EPISODE_TEXTS_MAX || episodes->text_bytes > EPISODE_TEXT_BYTES_MAX)
        return error_set(err, -EFBIG, "past the limit of %d different names, or %d MiB of them",
                         EPISODE_TEXTS_MAX, EPISODE_TEXT_BYTES_MAX >> 20);
    char *copy = xstrdup(clean);
    map_add(&episodes->texts, copy, copy);
    *out = copy;
    return 0;
}

static int intern_node(struct episodes *episodes, struct span cell, const char **out,
                       struct error *err)
{
    if (span_empty(span_trim(cell)))
        return error_set(err, -EINVAL, "the node is empty; name it in every row");
    return intern_text(episodes, span_trim(cell), out, err);
}

/* Finds the entry, or makes it with no hours. */
static struct busy *busy_entry(struct map *map, const char *key)
{
    struct busy *busy = map_get(map, span_of(key));
    if (!busy) {
        busy = xcalloc(1, sizeof *busy);
        busy->node = key;
        map_add(map, key, busy);
    }
    return busy;
}

static int take_busy_hours(struct episodes *episodes, const struct episode *episode,
                           const struct csv_row *row, struct error *err)
{
    struct span cell = row->cells[BUSY_HOURS];
    if (cell_is_missing(cell))
        return 0;
    AUTO_FREE char *pair = xasprintf("%s\t%s", episode->node, episode->campaign);
    const char *key = NULL;
    double hours = 0;
    if (cell_parse_number(cell, "busy_hours", row->points_may_group, &hours, err) < 0 ||
        intern_text(episodes, span_of(pair), &key, err) < 0)
        return -EINVAL;

    struct busy *campaign = busy_entry(&episodes->campaign_hours, key);
    double more = MAX(hours - campaign->hours, 0);
    campaign->hours += more;
    busy_entry(&episodes->busy, episode->node)->hours += more;
    return 0;
}

static int take_times(struct file *file, const struct csv_row *row, struct episode *episode,
                      struct error *err)
{
    struct span start = span_head(row->cells[START], 60), end = span_head(row->cells[END], 60);
    int64_t start_ms[DATE_ORDERS], end_ms[DATE_ORDERS] = {TIME_UNKNOWN, TIME_UNKNOWN};
    bool ended = !cell_is_missing(end), fits[DATE_ORDERS];
    if (cell_parse_time(row->cells[START], "start", span_equals(row->names[START], "start_utc"),
                        start_ms, err) < 0 ||
        (ended && cell_parse_time(row->cells[END], "end", span_equals(row->names[END], "end_utc"),
                                  end_ms, err) < 0))
        return -EINVAL;

    for (size_t order = 0; order < DATE_ORDERS; order++) {
        fits[order] =
            start_ms[order] != TIME_UNKNOWN && (!ended || end_ms[order] >= start_ms[order]);
        if (!fits[order] && !file->ruled_out_at[order])
            file->ruled_out_at[order] = row->line;
    }
    if (!fits[DAY_FIRST] && !fits[MONTH_FIRST])
        return error_set(err, -EINVAL,
                         "end \"%.*s\" is before start \"%.*s\"; correct it, or leave it empty",
                         SPAN_ARGS(end), SPAN_ARGS(start));
    if (file->ruled_out_at[DAY_FIRST] && file->ruled_out_at[MONTH_FIRST])
        return error_set(err, -EINVAL,
                         "\"%.*s\" has its day and month in the other order than line %zu; write "
                         "dates as 2026-03-14",
                         SPAN_ARGS(start),
                         MIN(file->ruled_out_at[DAY_FIRST], file->ruled_out_at[MONTH_FIRST]));

    episode->start_ms = start_ms[DAY_FIRST];
    episode->end_ms = end_ms[DAY_FIRST];
    bool start_differs = start_ms[MONTH_FIRST] != episode->start_ms;
    if (!start_differs && end_ms[MONTH_FIRST] == episode->end_ms)
        return 0;
    if (!file->month_first_count)
        error_write(&file->ambiguity,
                    "line %zu: \"%.*s\" could have its day or its month first, and no other row "
                    "shows which; write dates as 2026-03-14",
                    row->line, SPAN_ARGS(start_differs ? start : end));
    file->month_first =
        xgrow(file->month_first, file->month_first_count, sizeof *file->month_first);
    file->month_first[file->month_first_count++] = (struct month_first_times){
        file->episodes->count, start_ms[MONTH_FIRST], end_ms[MONTH_FIRST]};
    return 0;
}

static int take_jobs(struct span cell, uint32_t *out, struct error *err)
{
    double jobs = 0;
    if (!cell_is_missing(cell) && cell_parse_number(cell, "jobs_hit", false, &jobs, err) < 0)
        return -EINVAL;
    if (jobs > UINT32_MAX || jobs != (uint32_t)jobs)
        return error_set(err, -EINVAL, "jobs_hit \"%.*s\" is not a count; write it as 3",
                         SPAN_ARGS(cell));
    *out = (uint32_t)jobs;
    return 0;
}

static int take_episode(void *context, const struct csv_row *row, struct error *err)
{
    struct file *file = context;
    struct episodes *episodes = file->episodes;
    struct episode episode = {0};

    if (episodes->count == EPISODES_MAX)
        return error_set(err, -EFBIG, "past the limit of %d episodes; take a shorter period",
                         EPISODES_MAX);
    if (intern_node(episodes, row->cells[NODE], &episode.node, err) < 0 ||
        intern_text(episodes, span_trim(row->cells[FILESYSTEM]), &episode.filesystem, err) < 0 ||
        take_times(file, row, &episode, err) < 0 ||
        intern_text(episodes, row->cells[CLUSTER], &episode.cluster, err) < 0 ||
        intern_text(episodes, row->cells[CAMPAIGN], &episode.campaign, err) < 0 ||
        take_jobs(row->cells[JOBS_HIT], &episode.jobs_hit, err) < 0 ||
        intern_text(episodes, row->cells[OUTCOME], &episode.outcome, err) < 0 ||
        take_busy_hours(episodes, &episode, row, err) < 0)
        return -EINVAL;

    episodes->items = xgrow(episodes->items, episodes->count, sizeof episode);
    episodes->items[episodes->count++] = episode;
    return 0;
}

static void file_clear(struct file *file)
{
    free(file->month_first);
}

int episodes_read(struct episodes *episodes, const char *path, struct error *err)
{
    static const struct csv_table table = {columns, COLUMNS, END + 1, START, take_episode};
    AUTO(file_clear) struct file file = {episodes};
    int rc = csv_read(path, &table, &file, err);
    if (rc < 0 || !file.month_first_count || file.ruled_out_at[MONTH_FIRST])
        return rc;
    if (!file.ruled_out_at[DAY_FIRST])
        return error_set(err, -EINVAL, "%s, %s", file_title(path), file.ambiguity.text);

    for (size_t i = 0; i < file.month_first_count; i++) {
        const struct month_first_times *times = &file.month_first[i];
        episodes->items[times->index].start_ms = times->start_ms;
        episodes->items[times->index].end_ms = times->end_ms;
    }
    return 0;
}

struct busy_file {
    struct episodes *episodes;
    struct map listed;
};

static int take_busy(void *context, const struct csv_row *row, struct error *err)
{
    struct busy_file *file = context;
    const char *node = NULL;
    double hours = 0;
    if (cell_is_missing(row->cells[1]))
        return 0;
    if (intern_node(file->episodes, row->cells[0], &node, err) < 0 ||
        cell_parse_number(row->cells[1], "hours", row->points_may_group, &hours, err) < 0)
        return -EINVAL;

    struct busy *busy = busy_entry(&file->episodes->busy, node);
    if (!map_get(&file->listed, span_of(node)))
        map_add(&file->listed, node, busy);
    else if (busy->hours != hours)
        return error_set(err, -EINVAL, "%.80s has %g hours here and %g above; give it one row",
                         node, hours, busy->hours);
    busy->hours = hours;
    return 0;
}

int episodes_read_busy(struct episodes *episodes, const char *path, struct error *err)
{
    static const char *const names[] = {NODE_NAMES, "busy_hours|hours"};
    static const struct csv_table table = {names, 2, 2, 1, take_busy};
    struct busy_file file = {episodes};
    int rc = csv_read(path, &table, &file, err);
    if (rc == 0 && !file.listed.count)
        rc = error_set(err, -EINVAL, "%s gives no hours; it needs rows of node,hours",
                       file_title(path));
    map_clear(&file.listed);
    return rc;
}

int episodes_add_events(struct episodes *episodes, const json_t *events, struct error *err)
{
    AUTO(file_clear) struct file file = {episodes};
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i);
        bool is_start = json_path_equals(event, "event-type", "stall-began") &&
                        !*json_path_text(event, "detail", "end");
        if (!is_start && !json_path_equals(event, "event-type", "stall-ended"))
            continue;

        struct csv_row row = {i + 1};
        char key[16], jobs[24];
        for (size_t column = 0; column < COLUMNS; column++) {
            struct span names = span_of(columns[column]);
            text_copy(key, sizeof key, span_take_field(&names, '|'));
            row.cells[column] = span_of(json_path_text(event, "detail", key));
        }
        text_format(jobs, sizeof jobs, "%" JSON_INTEGER_FORMAT,
                    json_path_integer(event, "detail", "jobs_hit"));
        row.cells[JOBS_HIT] = span_of(jobs);
        if (take_episode(&file, &row, err) < 0) {
            error_prefix(err, "the history's event %.40s", json_path_text(event, "id"));
            return -EINVAL;
        }
    }
    return 0;
}

static int compare_texts(const char *a, const char *b)
{
    return a == b ? 0 : strcmp(a, b);
}

/* Also compares the other fields, so that the order of the rows never changes a merge's result. */
static int compare_episodes(const void *left, const void *right)
{
    const struct episode *a = left, *b = right;
    int order;
    if ((order = compare_texts(a->node, b->node)) ||
        (order = compare_texts(a->filesystem, b->filesystem)))
        return order;
    if (a->start_ms != b->start_ms)
        return a->start_ms < b->start_ms ? -1 : 1;
    if (a->end_ms != b->end_ms)
        return a->end_ms < b->end_ms ? -1 : 1;
    if ((order = compare_texts(a->cluster, b->cluster)) ||
        (order = compare_texts(a->campaign, b->campaign)))
        return order;
    return compare_texts(a->outcome, b->outcome);
}

static void merge_into(struct episode *episode, const struct episode *later)
{
    if (!*episode->cluster)
        episode->cluster = later->cluster;
    if (!*episode->campaign)
        episode->campaign = later->campaign;
    if (*later->outcome && (later->end_ms > episode->end_ms || !*episode->outcome))
        episode->outcome = later->outcome;
    episode->end_ms = MAX(episode->end_ms, later->end_ms);
    episode->jobs_hit = MAX(episode->jobs_hit, later->jobs_hit);
}

static bool have_same_mount(const struct episode *a, const struct episode *b)
{
    return a->node == b->node && a->filesystem == b->filesystem;
}

void episodes_merge(struct episodes *episodes)
{
    if (!episodes->count)
        return;
    qsort(episodes->items, episodes->count, sizeof *episodes->items, compare_episodes);

    struct episode *last = episodes->items;
    for (const struct episode *next = last + 1; next < episodes->items + episodes->count; next++) {
        if (have_same_mount(next, last) &&
            (next->start_ms == last->start_ms || next->start_ms < last->end_ms))
            merge_into(last, next);
        else
            *++last = *next;
    }
    episodes->count = (size_t)(last - episodes->items) + 1;
}

void episodes_assume_length(struct episodes *episodes, size_t index, struct stall_evidence evidence)
{
    struct episode *episode = &episodes->items[index];
    bool is_last = index + 1 == episodes->count || !have_same_mount(episode, episode + 1);
    /* It includes the last moment, at which another node's stall may begin. */
    int64_t start_ms = episode->start_ms, heard_ms = evidence.heard_ms + SECOND_MS;
    int64_t end_ms =
        MIN(start_ms + LOST_END_MS, is_last ? evidence.now_ms + SECOND_MS : episode[1].start_ms);
    if (is_last && (evidence.was_confirmed || heard_ms - start_ms <= OPEN_STALL_MAX_MS))
        end_ms = MAX(end_ms, heard_ms);
    episode->open_seconds = (uint32_t)MIN(MAX(end_ms - start_ms, 0) / SECOND_MS, UINT32_MAX);
}

/* Whether the source gives only starts. Then an episode with no end is not still going. */
static bool records_no_ends(const struct episodes *episodes)
{
    size_t repeats = 0;
    for (size_t i = 0; i < episodes->count; i++) {
        if (episodes->items[i].end_ms != TIME_UNKNOWN)
            return false;
        repeats += i && have_same_mount(&episodes->items[i - 1], &episodes->items[i]);
    }
    return repeats > LOST_ENDS_MAX;
}

void episodes_assume_lengths(struct episodes *episodes)
{
    if (records_no_ends(episodes))
        return;
    int64_t latest_ms = 0;
    for (size_t i = 0; i < episodes->count; i++)
        latest_ms = MAX(latest_ms, MAX(episodes->items[i].start_ms, episodes->items[i].end_ms));
    for (size_t i = 0; i < episodes->count; i++)
        if (episodes->items[i].end_ms == TIME_UNKNOWN)
            episodes_assume_length(episodes, i, (struct stall_evidence){latest_ms, latest_ms});
}

void episodes_clear(struct episodes *episodes)
{
    struct map *maps[] = {&episodes->busy, &episodes->campaign_hours, &episodes->texts};
    for (size_t i = 0; i < ARRAY_LEN(maps); i++) {
        void *value;
        for (size_t position = 0; (value = map_next(maps[i], &position));)
            free(value);
        map_clear(maps[i]);
    }
    free(episodes->items);
    *episodes = (struct episodes){0};
}
