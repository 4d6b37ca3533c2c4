/* SPDX-License-Identifier: Apache-2.0 */
/* saved_state: what a monitor saves for its next run: the judge's state, the identity of the
 * machine, and the position in the kernel log. */
#pragma once

#include "base/retention.h"
#include "config/run_config.h"
#include "judge/state.h"
#include "read/host/machine.h"
#include "read/kernel/follower.h"
#include "store/store.h"

struct saved_state {
    struct node_state *state; /* NULL if there was none */
    struct machine machine;
    struct log_cursor cursor;
    json_t *drain_record; /* see monitor_drain_record(); may be NULL */
    struct retention retention;

    /* Of two copies, the later has the higher number. It is 0 for a state that does not continue
     * the history's, because that could not be loaded. */
    int64_t serial;

    json_t *jobs; /* see monitor_saved_jobs(); may be NULL */

    json_t *unsaved_events; /* from the unsaved copy; may be NULL */
    bool has_checkpoint;    /* the history itself has a valid one */
    bool is_new;            /* state_dir works, and has never had a checkpoint */
    bool unread;            /* loading failed, and the history is still there */
    bool from_backup;       /* the backup copy was used, and events before it are lost */
    bool from_unsaved_copy;
    bool lost; /* there was a checkpoint once, but it and its copies are gone */
};

/* The caller owns the result. */
json_t *saved_state_save(struct saved_state saved);

/* Loads the latest of the history's checkpoint and its backup. Fills in *out even on failure;
 * release it with saved_state_clear(). An invalid checkpoint counts as a damaged history. */
int saved_state_load(struct store *store, struct saved_state *out, struct error *err);

/* Call it after saved_state_load(). Takes the state from the unsaved copy, if that is later.
 * Removes a copy that is left from a state_dir that has been deleted. */
void saved_state_add_unsaved(struct saved_state *saved, const struct run_config *config);

void saved_state_clear(struct saved_state *saved);
