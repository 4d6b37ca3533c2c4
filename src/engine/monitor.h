/* SPDX-License-Identifier: Apache-2.0 */
/* monitor: one node, judged over time. It stamps each observation with the clocks, folds it,
 * records it, and gathers the events that follow. The agent drives one without end, and a check
 * that remembers drives one for a moment. It never touches the history's file itself. */
#pragma once

#include "config/run_config.h"
#include "config/settings_hash.h"
#include "engine/change_events.h"
#include "engine/recorder.h"
#include "engine/saved_state.h"
#include "engine/xid_dedup.h"
#include "judge/budget/removal.h"
#include "judge/judge.h"
#include "read/host/host_reader.h"

struct monitor {
    const struct run_config *config;
    struct node_state *state;
    struct machine machine;
    struct log_cursor cursor;
    struct retention retention;
    struct follower *log;
    struct follow_counts log_counts;
    struct recorder recorder;
    struct settings_hash settings_hash;
    struct xid_dedup xid_dedup;
    bool memory_lost; /* and the judge has yet to be told */

    /* For the next probe. Whoever makes it resets them. */
    bool wants_full_probe;
    bool wants_fresh_probe; /* an attached probe has the old library, and cannot see a mismatch */

    bool wants_mig; /* for as long as something deals in devices */

    json_t *pods; /* each bad GPU's subject, to the pods that hold it; may be NULL */

    /* A dry run leaves no mark in Slurm, so this stands in for one: the "reason" that it would have
     * written, and the real one of ours or NHC's that it has "seen". */
    json_t *said;

    /* Since the last monitor_settle(). */
    struct transitions changes; /* the first of each finding */
    json_t *news;

    struct change_events told;
    json_t *unsaved;  /* events */
    uint64_t version; /* rises whenever the report may have changed */
};

/* The caller owns the monitor, which borrows the site. */
struct monitor *monitor_new(const struct run_config *config);
void monitor_free(struct monitor **pointer); /* accepts a pointer to NULL */

/* Takes over the memory's state, if it has one, in place of all that the monitor knows.
 * monitor_watch() must follow. */
void monitor_restore(struct monitor *monitor, struct saved_state *memory);

/* Reports the history's coverage. One that is there and was not read may hold a finding, so the
 * node is then at best unknown. `trouble` may be NULL. */
void monitor_cover_history(struct monitor *monitor, const struct error *trouble, bool unread);

/* Reports the probe as blind, and returns true, if it must keep away from the driver. */
bool monitor_note_pause(struct monitor *monitor);

/* Takes up the node, or new settings: notices a reboot or other hardware, and opens the log. */
void monitor_watch(struct monitor *monitor, const struct run_config *config);

/* Fills in the observation's node, boot and clocks. */
void monitor_observe(struct monitor *monitor, struct observation seen);

void monitor_cover(struct monitor *monitor, enum source source, enum coverage_state state,
                   const char *detail);
void monitor_snapshot(struct monitor *monitor, const struct gpu_snapshot *snapshot);
void monitor_measure(struct monitor *monitor, const struct telemetry *telemetry,
                     const struct telemetry *probed);
void monitor_inspect(struct monitor *monitor, const struct host_reading *reading);

/* Tells the judge of one mark that the scheduler holds for this node. */
void monitor_adopt(struct monitor *monitor, struct span mark);
void monitor_note_driver_work(struct monitor *monitor, enum driver_work work);

/* A sighting of a rule's one finding; or with no `evidence`, its end. */
void monitor_report_rule(struct monitor *monitor, const struct rule *rule, const char *evidence);

/* The same, but only if that starts or ends it. Returns whether it does. */
bool monitor_set_rule(struct monitor *monitor, const struct rule *rule, const char *evidence);

/* Takes over `pods`. */
void monitor_set_pods(struct monitor *monitor, json_t *pods);

/* A list of the pods that hold any of those bad GPUs, which the caller owns; or NULL if that is not
 * known. */
json_t *monitor_pods_on(const struct monitor *monitor, gpu_set gpus);

/* The detail by which an event is found under that finding. The caller owns it. */
json_t *monitor_name_fault(const struct fault_key *key);

/* Takes over `detail`. */
void monitor_announce(struct monitor *monitor, const char *type, enum status level,
                      const char *message, json_t *detail);

/* Lets time pass. Returns the events since the last call, which the caller owns. What came and went
 * between two calls makes none, so don't call it before the log is caught up. */
json_t *monitor_settle(struct monitor *monitor);

/* Hands over all that is unsaved. If saving it fails, give it back. */
struct store_batch monitor_take_batch(struct monitor *monitor);
void monitor_give_back(struct monitor *monitor, const struct store_batch *batch);

/* These borrow from the monitor until its next observation. */
void monitor_node_report(const struct monitor *monitor, struct node_report *out);
struct report monitor_report(const struct monitor *monitor);

/* The file by which this node's probes keep out of each other's way. The caller owns it. */
char *monitor_probe_lock(const struct run_config *config);
