/* SPDX-License-Identifier: Apache-2.0 */
/* saved_state: what a monitor saves for its next run: the judge's state, the identity of the
 * machine, and the position in the kernel log. */
#pragma once

#include "base/retention.h"
#include "judge/state.h"
#include "read/host/machine.h"
#include "read/kernel/follower.h"
#include "store/store.h"

struct saved_state {
    struct node_state *state; /* NULL if there was none */
    struct machine machine;
    struct log_cursor cursor;
    json_t *dry_drain; /* see monitor_dry_drain(); may be NULL */
    struct retention retention;
    bool unread;      /* loading failed, and the history is still there */
    bool from_backup; /* the history had no checkpoint, so the backup copy was used */
    bool lost;        /* there was a checkpoint once, but it and its backup are gone */
};

/* The caller owns the result. */
json_t *saved_state_save(struct saved_state saved);

/* Fills in *out even on failure; release it with saved_state_clear(). An invalid checkpoint counts
 * as a damaged history. */
int saved_state_load(struct store *store, struct saved_state *out, struct error *err);

void saved_state_clear(struct saved_state *saved);
