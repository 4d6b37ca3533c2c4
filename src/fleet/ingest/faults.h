/* SPDX-License-Identifier: Apache-2.0 */
/* faults: records how long each machine had each unhealthy finding (a "fault"). Events give the
 * exact times. Heartbeats fill in for events that were lost. */
#pragma once

#include "fleet/api/query.h"
#include "fleet/ingest/entry.h"

/* Call once for each new event from sickbay. */
void faults_note_event(struct sql *db, const struct entry *entry);

/* Call for each heartbeat, after its report is stored. `previous_ms` is the time of the node's
 * previous heartbeat, or TIME_UNKNOWN. */
void faults_note_heartbeat(struct sql *db, const struct entry *entry, int64_t previous_ms);

/* Returns the start of the finding's fault that is open at the entry's time, or TIME_UNKNOWN. */
int64_t faults_since_ms(struct sql *db, const struct entry *entry, const json_t *finding);

/* Ends the faults of machines that had the entry's node name and became gone at its time. */
void faults_end_by_name(struct sql *db, const struct entry *entry, const char *except_machine);

/* Joins the overlapping faults of one machine or GPU into outages. Zero it before use. */
struct downtime {
    int64_t faulty_until_ms, out_until_ms;
};

struct loss {
    bool is_new_outage;
    double hours; /* within the query's range, without the time counted for earlier faults */
};

/* Iterates over the faults that overlap the query's range, by machine and then by start time. No
 * other statement may run until it ends. */
struct fault_walk {
    const struct query *query;
    struct label cluster, machine;
    bool is_new_machine;
    struct downtime downtime;

    /* The current fault. Its strings are valid until the next faults_next(). */
    const char *cause, *subject, *remedy, *uuid, *serial;
    int64_t start_ms, end_ms;
    int64_t onset_ms; /* before start_ms if this continues a fault that never cleared */
    int64_t out_ms;   /* when it took the node out; TIME_NEVER while it is held back */
    struct loss loss; /* what this fault adds to its machine's downtime */
};

struct fault_walk faults_walk(const struct query *query);
bool faults_next(struct fault_walk *walk);

/* Adds the walk's current fault. */
struct loss downtime_add(struct downtime *downtime, const struct fault_walk *walk);
