/* SPDX-License-Identifier: Apache-2.0 */
/* faults: for how long each machine had each unhealthy finding. Events give the exact times, and
 * heartbeats make up for any that were lost. */
#pragma once

#include "fleet/api/query.h"
#include "fleet/ingest/entry.h"

/* For each new event of ours, once. */
void faults_note_event(struct sql *db, const struct entry *entry);

/* For each heartbeat, after its report is stored. `previous_ms` is the time of the node's last
 * one, or TIME_UNKNOWN. */
void faults_note_heartbeat(struct sql *db, const struct entry *entry, int64_t previous_ms);

/* When the finding last became a fault, if it is one at the entry's time; or TIME_UNKNOWN. */
int64_t faults_since_ms(struct sql *db, const struct entry *entry, const json_t *finding);

/* Ends those of the machines that lost the entry's node's name at its time, but for `spared`. */
void faults_end_by_name(struct sql *db, const struct entry *entry, const char *except_machine);

/* Makes outages of the faults of one machine or GPU. Zeroed at first. */
struct downtime {
    int64_t faulty_until_ms, out_until_ms;
};

struct loss {
    bool is_new_outage;
    double hours; /* within the range, and that no earlier fault has accounted for */
};

/* Goes through the faults that touch a range: each machine's together, and the earliest first. No
 * other statement may run meanwhile. */
struct fault_walk {
    const struct query *query;
    struct label cluster, machine;
    bool is_new_machine;
    struct downtime downtime;

    /* The fault in hand. Its text is borrowed until the next. */
    const char *cause, *subject, *remedy, *uuid, *serial;
    int64_t start_ms, end_ms;
    int64_t onset_ms; /* before its start, if it resumes a fault that never cleared */
    int64_t out_ms;   /* when it took the node out; TIME_NEVER while it is held back */
    struct loss loss; /* to its machine */
};

struct fault_walk faults_walk(const struct query *query);
bool faults_next(struct fault_walk *walk);

/* Adds the fault in hand. */
struct loss downtime_add(struct downtime *downtime, const struct fault_walk *walk);
