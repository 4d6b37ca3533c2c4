/* SPDX-License-Identifier: Apache-2.0 */
#include "stalls/storms.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/mem.h"

/* The accepted chance that an analysis finds a false storm, for each of the two tests. */
#define FALSE_ALARMS 0.01

/* Two stalls are in one run if the gap between their starts is within both of these limits. The
 * first is a share of the usual gap. */
#define RUN_GAP_SHARE 0.25
#define RUN_GAP_MAX_MS (5 * MINUTE_MS)

/* A longer gap may be the pause between two campaigns. Counting it would make the rate too low. */
#define GAP_COUNTED_MAX_MS (6 * HOUR_MS)

enum {
    STORM_NODES_MIN = 3,
    ROUNDS_MAX = 8,
};

struct search {
    struct stall *stalls;
    const int64_t *ends_ms; /* sorted, separately from `stalls` */
    size_t count, pool;
    size_t *marks, mark; /* the nodes counted so far have marks[node] == mark */
    struct storms found;
};

/* Averages outside storms. */
struct background {
    double stalls, starts_per_ms, stalled_nodes;
};

/* Sums a binomial tail from its largest term, and stops when the terms are too small to matter. */
static double sum_tail(size_t least, size_t trials, double each)
{
    double n = (double)trials, k = (double)least, sum = 0;
    double term = exp(lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1) + k * log(each) +
                      (n - k) * log1p(-each));
    for (size_t hits = least; hits <= trials && term > sum * 1e-12; hits++) {
        sum += term;
        term *= (double)(trials - hits) / (double)(hits + 1) * each / (1 - each);
    }
    return fmin(sum, 1);
}

double chance_of_at_least(size_t least, size_t trials, double each)
{
    if (least > trials)
        return 0;
    if (!least || each >= 1)
        return 1;
    if (each <= 0)
        return 0;
    if ((double)least > (double)trials * each)
        return sum_tail(least, trials, each);
    return 1 - sum_tail(trials - least + 1, trials, 1 - each);
}

int stall_compare_starts(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

_Static_assert(offsetof(struct stall, start_ms) == 0 && offsetof(struct storm, start_ms) == 0,
               "stall_compare_starts() sorts these too");

static bool is_new_node(struct search *search, const struct stall *stall)
{
    bool fresh = search->marks[stall->node] != search->mark;
    search->marks[stall->node] = search->mark;
    return fresh;
}

/* The input does not say when observation began, and may hold only one storm. So the result is at
 * least ten times the mean stall length, and at least an hour. */
static double observed_ms(const struct search *search)
{
    int64_t covered_ms = search->stalls[0].start_ms, total_ms = 0;
    double stalled_ms = 0;
    for (const struct stall *stall = search->stalls; stall < search->stalls + search->count;
         stall++) {
        total_ms += MIN(MAX(stall->start_ms - covered_ms, 0), GAP_COUNTED_MAX_MS);
        total_ms += MAX(stall->end_ms - MAX(stall->start_ms, covered_ms), 0);
        covered_ms = MAX(covered_ms, stall->end_ms);
        stalled_ms += (double)(stall->end_ms - stall->start_ms);
    }
    double least_ms = fmax(10 * stalled_ms / (double)search->count, HOUR_MS);
    return fmax((double)total_ms, least_ms);
}

static struct background measure_background(const struct search *search)
{
    double normal_ms = observed_ms(search), stalls = 1, stalled_ms = 0;
    for (size_t i = 0; i < search->found.count; i++)
        normal_ms -= (double)(search->found.items[i].end_ms - search->found.items[i].start_ms);
    normal_ms = fmax(normal_ms, MINUTE_MS);

    for (const struct stall *stall = search->stalls; stall < search->stalls + search->count;
         stall++) {
        if (!stall->in_storm) {
            stalls++;
            stalled_ms += (double)(stall->end_ms - stall->start_ms);
        }
    }
    return (struct background){stalls, stalls / normal_ms, stalled_ms / normal_ms};
}

/* The fewest nodes that make a storm, if a stall overlaps `usual` other stalls on average. */
static size_t storm_size(size_t pool, double usual, double stalls)
{
    size_t low = MIN(MAX(STORM_NODES_MIN, (size_t)ceil(sqrt((double)pool) / 2)), pool), high = pool;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (stalls * chance_of_at_least(middle - 1, pool - 1, usual / (double)pool) > FALSE_ALARMS)
            low = middle + 1;
        else
            high = middle;
    }
    return MAX(low, 2);
}

static void add_period(struct storms *found, int64_t start_ms, int64_t end_ms)
{
    found->items = xgrow(found->items, found->count, sizeof *found->items);
    found->items[found->count++] = (struct storm){start_ms, end_ms};
}

/* The first test: many nodes are stalled at the same moment. */
static void find_simultaneous(struct search *search, struct background usual)
{
    size_t threshold = storm_size(search->pool, usual.stalled_nodes, usual.stalls);
    int64_t since_ms = 0;
    search->found.threshold = threshold;

    for (size_t begun = 0, ended = 0; ended < search->count;) {
        if (begun < search->count && search->stalls[begun].start_ms < search->ends_ms[ended]) {
            if (++begun - ended == threshold)
                since_ms = search->stalls[begun - 1].start_ms;
        } else if (begun - ended++ == threshold) {
            add_period(&search->found, since_ms, search->ends_ms[ended - 1]);
        }
    }
}

/* The second test: many stalls begin in quick succession, even if they do not all overlap. */
static void find_runs(struct search *search, struct background usual)
{
    double gap_ms = fmin(RUN_GAP_SHARE / usual.starts_per_ms, RUN_GAP_MAX_MS);
    double link_chance = -expm1(-gap_ms * usual.starts_per_ms);
    size_t min_nodes = 1 + (size_t)ceil(log(FALSE_ALARMS / usual.stalls) / log(link_chance));
    /* If the times were rounded to the minute, all stalls in one minute look like a run. */
    min_nodes =
        MAX(min_nodes, storm_size(search->pool, usual.starts_per_ms * MINUTE_MS, usual.stalls));

    const struct stall *stalls = search->stalls;
    for (size_t first = 0, next = 0; first < search->count; first = next) {
        size_t nodes = 0;
        search->mark++;
        do
            nodes += is_new_node(search, &stalls[next++]);
        while (next < search->count &&
               (double)(stalls[next].start_ms - stalls[next - 1].start_ms) <= gap_ms);
        if (nodes >= min_nodes)
            add_period(&search->found, stalls[first].start_ms, stalls[next - 1].start_ms + 1);
    }
}

static void join_periods(struct storms *found)
{
    if (!found->count)
        return;
    qsort(found->items, found->count, sizeof *found->items, stall_compare_starts);
    size_t last = 0;
    for (size_t i = 1; i < found->count; i++) {
        if (found->items[i].start_ms <= found->items[last].end_ms + RUN_GAP_MAX_MS)
            found->items[last].end_ms = MAX(found->items[last].end_ms, found->items[i].end_ms);
        else
            found->items[++last] = found->items[i];
    }
    found->count = last + 1;
}

/* Assigns each stall to the first storm that it overlaps. Returns how many stalls are in storms. */
static size_t mark_storm_stalls(struct search *search)
{
    struct storm *storms = search->found.items;
    size_t at = 0, total = 0;
    search->mark++;
    for (struct stall *stall = search->stalls; stall < search->stalls + search->count; stall++) {
        for (; at < search->found.count && storms[at].end_ms <= stall->start_ms; at++)
            search->mark++;
        stall->in_storm = at < search->found.count && storms[at].start_ms < stall->end_ms;
        if (stall->in_storm) {
            storms[at].nodes += is_new_node(search, stall);
            storms[at].episodes += stall->episodes;
            total++;
        }
    }
    return total;
}

struct storms storms_find(struct stall *stalls, size_t count, size_t pool)
{
    if (!count)
        return (struct storms){.threshold = storm_size(pool, 0, 0)};

    AUTO_FREE int64_t *ends_ms = xcalloc(count, sizeof *ends_ms);
    AUTO_FREE size_t *marks = xcalloc(pool, sizeof *marks);
    for (size_t i = 0; i < count; i++)
        ends_ms[i] = stalls[i].end_ms;
    qsort(ends_ms, count, sizeof *ends_ms, stall_compare_starts);
    qsort(stalls, count, sizeof *stalls, stall_compare_starts);

    /* The first averages include the storms. Later rounds exclude them, and find smaller storms. */
    struct search search = {stalls, ends_ms, count, pool, marks};
    for (size_t round = 0, before = 0; round < ROUNDS_MAX; round++) {
        struct background usual = measure_background(&search);
        search.found.count = 0;
        find_simultaneous(&search, usual);
        find_runs(&search, usual);
        join_periods(&search.found);
        size_t now = mark_storm_stalls(&search);
        if (now == before)
            break;
        before = now;
    }
    return search.found;
}
