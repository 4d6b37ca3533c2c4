/* SPDX-License-Identifier: Apache-2.0 */
/* tally: keeps each metric's total, and its values over time. Events may come in any order. The
 * period gets longer as the time span grows, so a metric has at most TALLY_POINTS_MAX points. */
#pragma once

#include "base/clock.h"
#include "events/metric_set.h"

enum {
    TALLY_POINTS_MAX = 750
};

/* A summary of some values, from which any statistic can be computed. A zeroed bucket is empty. */
struct bucket {
    double sum, min, max;
    uint64_t count;
};

void bucket_merge(struct bucket *into, const struct bucket *other);

/* An empty bucket gives 0 for a sum or a count, and otherwise NAN. */
double bucket_value(const struct bucket *bucket, enum statistic statistic);

static inline struct bucket bucket_of(double value)
{
    return (struct bucket){value, value, value, 1};
}

struct tally {
    const struct metric_set *set;
    int64_t first_ms, last_ms; /* TIME_UNKNOWN until a time is covered */
    int64_t period_ms;         /* 1m, 5m, 15m, 1h, 6h, 1d, 2d, 4d...; periods count from 1970 */
    struct bucket totals[METRICS_MAX];
    struct bucket *rings[METRICS_MAX];
};

/* Borrows `set`. */
void tally_init(struct tally *tally, const struct metric_set *set);
void tally_clear(struct tally *tally);

/* Extends the time span to include this time. If the range is known, cover both ends first:
 * period_ms then gives the widest bucket that may be added. */
void tally_cover(struct tally *tally, int64_t time_ms);

/* A value whose time is TIME_UNKNOWN counts in the total, but in no point. */
void tally_add(struct tally *tally, size_t metric, int64_t time_ms, const struct bucket *bucket);
void tally_add_event(struct tally *tally, const json_t *event, int64_t time_ms);

/* The number of periods in the span, and the start and the values of the period at `index`. */
size_t tally_periods(const struct tally *tally);
int64_t tally_period_start(const struct tally *tally, size_t index);
struct bucket tally_point(const struct tally *tally, size_t metric, size_t index);
