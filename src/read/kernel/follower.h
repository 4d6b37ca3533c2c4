/* SPDX-License-Identifier: Apache-2.0 */
/* follower: reads a node's own kernel log as it grows, a little at a time, and reports each change
 * in its coverage. After lines are lost, the log is blind for the length of the probation. */
#pragma once

#include "config/policy.h"
#include "model/observation.h"
#include "read/file/tail.h"
#include "read/kernel/kmsg.h"
#include "read/kernel/optional_devices.h"

/* How far the log has been read. A zeroed cursor is at the start. */
struct log_cursor {
    struct kmsg_place device;
    struct tail_place place;
    bool foreign;        /* the file had lines at first, and no line has looked like a log */
    bool partial;        /* some of this boot's lines were never read */
    int64_t gap_boot_ms; /* when lines were last lost, after the first read; or 0 */
    struct optional_devices optional; /* from this boot's lines so far */
};

struct follow_counts {
    uint64_t lines, gaps;
};

struct follower;

/* Borrows all its arguments, and updates *cursor and *counts. The journal is under `root`. */
struct follower *follower_new(const char *path, const char *root, const struct policy *policy,
                              struct observer observer, struct log_cursor *cursor,
                              struct follow_counts *counts);
void follower_free(struct follower *follower); /* accepts NULL */

/* Returns a descriptor that becomes readable when there is more to read, or -1. The follower owns
 * it. Call this once, before any read. Also read at each tick, even if the descriptor is not
 * readable. */
int follower_make_fd(struct follower *follower);

/* Reads for about a millisecond. Returns whether there may be more. It never waits. */
bool follower_read(struct follower *follower);

/* Reads all that is in the log now. It may wait for the journal. */
void follower_catch_up(struct follower *follower);

/* Whether it is reading overwritten lines from the journal now. */
bool follower_is_in_journal(const struct follower *follower);

/* Whether it has read all that was in the log at the start, or has failed to. */
bool follower_is_caught_up(const struct follower *follower);
