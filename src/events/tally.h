/* SPDX-License-Identifier: Apache-2.0 */
/* tally: each metric's total, and its values over time. Events come in any order. As their span
 * grows the period lengthens, so a metric never has more than TALLY_POINTS_MAX points. */
#pragma once

#include "base/clock.h"
#include "events/metric_set.h"

enum {
    TALLY_POINTS_MAX = 750
};

/* Enough of some values to give any statistic. A zeroed one is empty. */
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

/* Stretches the span to hold this time. Cover both ends of a known range first, and period_ms says
 * how coarse the buckets to be added may be. */
void tally_cover(struct tally *tally, int64_t time_ms);

/* Values of TIME_UNKNOWN count in the total, and in no point. */
void tally_add(struct tally *tally, size_t metric, int64_t time_ms, const struct bucket *bucket);
void tally_add_event(struct tally *tally, const json_t *event, int64_t time_ms);

/* How many periods the span touches, when the one at `index` starts, and what it holds. */
size_t tally_periods(const struct tally *tally);
int64_t tally_period_start(const struct tally *tally, size_t index);
struct bucket tally_point(const struct tally *tally, size_t metric, size_t index);

/* Whether the metric belongs on a panel: it needs no feature, or that is enabled or seen. */
bool tally_shows(const struct tally *tally, size_t metric);
