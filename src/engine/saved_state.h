/* SPDX-License-Identifier: Apache-2.0 */
/* saved_state: what a monitor carries from one run to the next: the judge's state, the machine that
 * it was of, and the place in the kernel log. */
#pragma once

#include "base/retention.h"
#include "judge/state.h"
#include "read/host/machine.h"
#include "read/kernel/follow.h"
#include "store/store.h"

struct saved_state {
    struct node_state *state; /* NULL if there was none */
    struct machine machine;
    struct log_cursor cursor;
    json_t *dry_drain; /* see monitor_dry_drain(); may be NULL */
    struct retention retention;
    bool unread;      /* loading failed, and the history is still there */
    bool from_backup; /* the history had no checkpoint, so this is its copy */
    bool lost;        /* the node has had a checkpoint, and neither is left */
};

/* The caller owns the result. */
json_t *saved_state_save(struct saved_state saved);

/* Fills in *out whatever the result; release it with saved_state_clear(). A checkpoint that makes
 * no sense is damage. */
int saved_state_load(struct store *store, struct saved_state *out, struct error *err);

void saved_state_clear(struct saved_state *saved);
