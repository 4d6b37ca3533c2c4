/* SPDX-License-Identifier: Apache-2.0 */
/* heartbeats: updates the nodes table from heartbeats. A node is a pair of machine and name, so a
 * new row starts when a name moves to another machine, or a machine gets another name. */
#pragma once

#include "fleet/db/sql.h"
#include "fleet/ingest/entry.h"

/* Whether a node's findings take it out of service, and on what basis. */
enum removal_kind {
    REMOVAL_NONE,
    REMOVAL_HELD_BACK,
    REMOVAL_INFERRED,
    REMOVAL_CERTAIN,
};

extern const char *const removal_kind_names[];

void heartbeats_note(struct sql *db, const struct entry *entry);

/* Handles a node-gone event. It has no effect if the node has sent a later heartbeat. */
void heartbeats_note_gone(struct sql *db, const struct entry *entry);
