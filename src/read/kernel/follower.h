/* SPDX-License-Identifier: Apache-2.0 */
/* follower: reads a node's own kernel log as it grows, a little at a time, and reports its coverage
 * whenever that changes. After lines are lost, it is blind for as long as a probation. */
#pragma once

#include "config/policy.h"
#include "model/observation.h"
#include "read/file/tail.h"
#include "read/kernel/kmsg.h"
#include "read/kernel/optional_devices.h"

/* How far the log has been read. Zeroed, it is the start. */
struct log_cursor {
    struct kmsg_place device;
    struct tail_place place;
    bool foreign;        /* it had lines at first, and none has been in the form of a log */
    bool partial;        /* some of this boot's lines were never read */
    int64_t gap_boot_ms; /* when some were last found to be lost since our first look; or 0 */
    struct optional_devices optional; /* by this boot's lines so far */
};

struct follow_counts {
    uint64_t lines, gaps;
};

struct follower;

/* Borrows all its arguments, and keeps *cursor and *counts up to date. The journal is under `root`.
 */
struct follower *follower_new(const char *path, const char *root, const struct policy *policy,
                              struct observer observer, struct log_cursor *cursor,
                              struct follow_counts *counts);
void follower_free(struct follower *follower); /* accepts NULL */

/* Call it once, before any read, for a descriptor that is readable when there is more; or -1. The
 * follower owns it. Read at each tick regardless. */
int follower_make_fd(struct follower *follower);

/* Reads for about a millisecond. Returns whether there may be more. It never waits. */
bool follower_read(struct follower *follower);

/* Reads what is there, and waits for the journal if need be. */
void follower_catch_up(struct follower *follower);

/* Whether it is reading overwritten lines from the journal now. */
bool follower_is_in_journal(const struct follower *follower);

/* Whether it has read what was there when it began, or has found that it cannot. */
bool follower_is_caught_up(const struct follower *follower);
