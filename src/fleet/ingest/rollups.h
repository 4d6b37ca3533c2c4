/* SPDX-License-Identifier: Apache-2.0 */
/* rollups: sums each metric by second, minute and hour, so that any range is exact and reads few
 * rows. A metric is stored under a hash of its definition, with the number of the last event that
 * it counted. So a new or changed metric is filled in from the stored events, and each event is
 * counted exactly once, even while replicas have different settings. */
#pragma once

#include "base/map.h"
#include "events/tally.h"
#include "fleet/api/query.h"
#include "fleet/ingest/entry.h"

/* Valid for one transaction. */
struct counter {
    struct sql *db;
    const struct metric_set *set;
    int64_t step_ms; /* the retention step */
    struct digest hashes[METRICS_MAX];
    json_t *progress;             /* maps each hash to its `counted` */
    int64_t counted[METRICS_MAX]; /* the number of the last event that each metric counted */
    int64_t last;                 /* the number of the last stored event */
    struct map unwritten;
};

void counter_begin(struct counter *counter, struct sql *db, const struct fleet *fleet);

/* Counts an event that has just been stored under the number counter->last + 1. */
void counter_add(struct counter *counter, const struct entry *entry);

/* Counts more stored events for the metrics that are behind. Returns true if any was behind. */
bool counter_catch_up(struct counter *counter);

void counter_end(struct counter *counter);

/* Fills a new tally with the query's range. Returns false if some metric is still behind. */
bool rollups_read(const struct query *query, struct tally *tally);
