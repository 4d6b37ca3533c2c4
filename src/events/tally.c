/* SPDX-License-Identifier: Apache-2.0 */
#include "events/tally.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

void bucket_merge(struct bucket *into, const struct bucket *other)
{
    if (!other->count)
        return;
    into->min = into->count ? MIN(into->min, other->min) : other->min;
    into->max = into->count ? MAX(into->max, other->max) : other->max;
    into->sum += other->sum;
    into->count += other->count;
}

double bucket_value(const struct bucket *bucket, enum statistic statistic)
{
    if (statistic == STATISTIC_SUM)
        return bucket->sum;
    if (statistic == STATISTIC_SAMPLE_COUNT)
        return (double)bucket->count;
    if (!bucket->count)
        return NAN;
    if (statistic == STATISTIC_AVERAGE)
        return bucket->sum / (double)bucket->count;
    return statistic == STATISTIC_MAXIMUM ? bucket->max : bucket->min;
}

void tally_init(struct tally *tally, const struct metric_set *set)
{
    *tally = (struct tally){.set = set, .period_ms = MINUTE_MS};
}

void tally_clear(struct tally *tally)
{
    for (size_t i = 0; i < METRICS_MAX; i++)
        free(STEAL(tally->rings[i]));
}

/* The time span never has more periods than a ring has slots, so each period has its own slot. */
static struct bucket *slot_of(struct bucket *ring, int64_t time_ms, int64_t period_ms)
{
    return &ring[time_ms / period_ms % TALLY_POINTS_MAX];
}

/* Each period is a multiple of the previous one, so no bucket has to be split. */
static int64_t next_period_ms(int64_t period_ms)
{
    static const int64_t periods[] = {5 * MINUTE_MS, 15 * MINUTE_MS, HOUR_MS, 6 * HOUR_MS, DAY_MS};
    for (size_t i = 0; i < ARRAY_LEN(periods); i++)
        if (periods[i] > period_ms)
            return periods[i];
    return 2 * period_ms;
}

static void coarsen(struct tally *tally, int64_t period_ms)
{
    for (size_t metric = 0; metric < tally->set->count; metric++) {
        if (!tally->rings[metric])
            continue;
        struct bucket *ring = xcalloc(TALLY_POINTS_MAX, sizeof *ring);
        for (size_t i = 0; i < tally_periods(tally); i++) {
            struct bucket point = tally_point(tally, metric, i);
            bucket_merge(slot_of(ring, tally_period_start(tally, i), period_ms), &point);
        }
        free(tally->rings[metric]);
        tally->rings[metric] = ring;
    }
    tally->period_ms = period_ms;
}

void tally_cover(struct tally *tally, int64_t time_ms)
{
    if (time_ms <= TIME_UNKNOWN)
        return;
    int64_t first_ms = tally->first_ms == TIME_UNKNOWN ? time_ms : MIN(tally->first_ms, time_ms);
    int64_t last_ms = MAX(tally->last_ms, time_ms), period_ms = tally->period_ms;
    while (last_ms / period_ms - first_ms / period_ms >= TALLY_POINTS_MAX)
        period_ms = next_period_ms(period_ms);
    if (period_ms != tally->period_ms)
        coarsen(tally, period_ms);
    tally->first_ms = first_ms;
    tally->last_ms = last_ms;
}

void tally_add(struct tally *tally, size_t metric, int64_t time_ms, const struct bucket *bucket)
{
    bucket_merge(&tally->totals[metric], bucket);
    if (time_ms <= TIME_UNKNOWN)
        return;
    tally_cover(tally, time_ms);
    if (!tally->rings[metric])
        tally->rings[metric] = xcalloc(TALLY_POINTS_MAX, sizeof *bucket);
    bucket_merge(slot_of(tally->rings[metric], time_ms, tally->period_ms), bucket);
}

void tally_add_event(struct tally *tally, const json_t *event, int64_t time_ms)
{
    struct metric_hit hits[METRICS_MAX];
    size_t count = metric_set_match(tally->set, event, hits);
    tally_cover(tally, time_ms);
    for (size_t i = 0; i < count; i++) {
        struct bucket bucket = bucket_of(hits[i].value);
        tally_add(tally, hits[i].metric, time_ms, &bucket);
    }
}

size_t tally_periods(const struct tally *tally)
{
    if (tally->first_ms == TIME_UNKNOWN)
        return 0;
    return (size_t)(tally->last_ms / tally->period_ms - tally->first_ms / tally->period_ms + 1);
}

int64_t tally_period_start(const struct tally *tally, size_t index)
{
    return (tally->first_ms / tally->period_ms + (int64_t)index) * tally->period_ms;
}

struct bucket tally_point(const struct tally *tally, size_t metric, size_t index)
{
    if (!tally->rings[metric])
        return (struct bucket){0};
    return *slot_of(tally->rings[metric], tally_period_start(tally, index), tally->period_ms);
}
