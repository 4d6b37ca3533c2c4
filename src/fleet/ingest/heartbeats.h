/* SPDX-License-Identifier: Apache-2.0 */
/* heartbeats: what heartbeats tell of the nodes. A node is a machine under a name, so a name that
 * passes to another machine, or a machine that takes another name, makes a new one. */
#pragma once

#include "fleet/db/sql.h"
#include "fleet/ingest/entry.h"

/* How a node's findings bear on its service. */
enum removal_kind {
    REMOVAL_NONE,
    REMOVAL_HELD_BACK,
    REMOVAL_INFERRED,
    REMOVAL_CERTAIN,
};

extern const char *const removal_kind_names[];

void heartbeats_note(struct sql *db, const struct entry *entry);

/* For an event of type node-gone. It does not outweigh a later heartbeat. */
void heartbeats_note_gone(struct sql *db, const struct entry *entry);
