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

struct keeper {
    const struct site *site;
    struct node_state *state;
    struct machine machine;
    struct log_cursor cursor;
    struct retention retention;
    struct follower *log;
    struct follow_counts log_counts;
    struct recorder recorder;
    struct prints prints;
    struct echoes echoes;
    bool memory_lost; /* and the judge has yet to be told */

    /* For the next probe. Whoever makes it resets them. */
    bool wants_full_probe;
    bool wants_fresh_probe; /* an attached probe has the old library, and cannot see a mismatch */

    bool wants_mig; /* for as long as something deals in devices */

    json_t *pods; /* each bad GPU's subject, to the pods that hold it; may be NULL */

    /* A dry run leaves no mark in Slurm, so this stands in for one: the "reason" that it would have
     * written, and the real one of ours or NHC's that it has "seen". */
    json_t *said;

    /* Since the last keeper_settle(). */
    struct transitions changes; /* the first of each finding */
    json_t *news;

    struct bulletin told;
    json_t *unsaved;  /* events */
    uint64_t version; /* rises whenever the report may have changed */
};

/* The caller owns the keeper, which borrows the site. */
struct keeper *keeper_new(const struct site *site);
void keeper_free(struct keeper **pointer); /* accepts a pointer to NULL */

/* Takes over the memory's state, if it has one, in place of all that the keeper knows.
 * keeper_watch() must follow. */
void keeper_restore(struct keeper *keeper, struct memory *memory);

/* Reports the history's coverage. One that is there and was not read may hold a finding, so the
 * node is then at best unknown. `trouble` may be NULL. */
void keeper_cover_history(struct keeper *keeper, const struct error *trouble, bool unread);

/* Reports the probe as blind, and returns true, if it must keep away from the driver. */
bool keeper_note_pause(struct keeper *keeper);

/* Takes up the node, or new settings: notices a reboot or other hardware, and opens the log. */
void keeper_watch(struct keeper *keeper, const struct site *site);

/* Fills in the observation's node, boot and clocks. */
void keeper_observe(struct keeper *keeper, struct observation seen);

void keeper_cover(struct keeper *keeper, enum source source, enum coverage_state state,
                  const char *detail);
void keeper_survey(struct keeper *keeper, const struct gpu_survey *survey);
void keeper_measure(struct keeper *keeper, const struct telemetry *telemetry,
                    const struct telemetry *probed);
void keeper_inspect(struct keeper *keeper, const struct host_reading *reading);

/* Tells the judge of one mark that the scheduler holds for this node. */
void keeper_adopt(struct keeper *keeper, struct span mark);
void keeper_note_driver_work(struct keeper *keeper, enum driver_work work);

/* A sighting of a rule's one finding; or with no `evidence`, its end. */
void keeper_report_rule(struct keeper *keeper, const struct rule *rule, const char *evidence);

/* The same, but only if that starts or ends it. Returns whether it does. */
bool keeper_set_rule(struct keeper *keeper, const struct rule *rule, const char *evidence);

/* Takes over `pods`. */
void keeper_set_pods(struct keeper *keeper, json_t *pods);

/* A list of the pods that hold any of those bad GPUs, which the caller owns; or NULL if that is not
 * known. */
json_t *keeper_pods_on(const struct keeper *keeper, gpu_set gpus);

/* The detail by which an event is found under that finding. The caller owns it. */
json_t *keeper_name_fault(const struct fault_key *key);

/* Takes over `detail`. */
void keeper_announce(struct keeper *keeper, const char *type, enum status level,
                     const char *message, json_t *detail);

/* Lets time pass. Returns the events since the last call, which the caller owns. What came and went
 * between two calls makes none, so don't call it before the log is caught up. */
json_t *keeper_settle(struct keeper *keeper);

/* Hands over all that is unsaved. If saving it fails, give it back. */
struct store_batch keeper_take_batch(struct keeper *keeper);
void keeper_give_back(struct keeper *keeper, const struct store_batch *batch);

/* These borrow from the keeper until its next observation. */
void keeper_node_report(const struct keeper *keeper, struct node_report *out);
struct report keeper_report(const struct keeper *keeper);

/* The file by which this node's probes keep out of each other's way. The caller owns it. */
char *keeper_probe_lock(const struct site *site);
