/* SPDX-License-Identifier: Apache-2.0 */
/* rollups: the metrics' values, added up by the second, the minute and the hour, so that a range is
 * exact and costs few rows. A metric is known by what it counts, and remembers how far through the
 * events it has come. So one that is new or changed catches up by itself, and replicas whose
 * settings differ for a while never count an event twice or not at all. */
#pragma once

#include "base/map.h"
#include "events/tally.h"
#include "fleet/api/query.h"
#include "fleet/ingest/entry.h"

/* For the length of one transaction. */
struct counter {
    struct sql *db;
    const struct metric_set *set;
    int64_t step_ms; /* of retention */
    struct digest hashes[METRICS_MAX];
    json_t *progress;             /* each print, to its `counted` */
    int64_t counted[METRICS_MAX]; /* the number of the last event */
    int64_t last;                 /* of all that are stored */
    struct map unwritten;
};

void counter_begin(struct counter *counter, struct sql *db, const struct fleet *fleet);

/* Counts an event that has just been stored under the number counter->last + 1. */
void counter_add(struct counter *counter, const struct entry *entry);

/* Takes the metrics that are behind a little further. Returns whether any was behind. */
bool counter_catch_up(struct counter *counter);

void counter_end(struct counter *counter);

/* Adds the question's range to the tally. Returns false if some metric is still behind. */
bool rollups_read(const struct query *query, struct tally *tally);
