/* SPDX-License-Identifier: Apache-2.0 */
/* matcher: says what a kernel message is, by the Xid formats, the table of messages and the
 * site's patterns. Each is anchored at the start of the message. */
#pragma once

#include "config/policy.h"
#include "model/observation.h"
#include "read/kernel/optional_devices.h"

struct matcher;

/* What one node's earlier lines told of its later ones. Zeroed at first. */
struct match_memory {
    enum rule_id rule; /* of the last row that REMEMBERS, and its address */
    struct pci_address pci;

    enum rule_id trace_opened_by;
    unsigned trace_lines_left; /* 0 outside a stack trace */

    struct optional_devices optional;
    bool saw_boot, saw_disk;
    uint64_t seen_once; /* a bit for each subject of a ONCE_AT_BOOT row, by its hash */

    /* Set by the caller. */
    bool is_own_log;   /* so sysfs can tell about the devices that it names */
    int64_t uptime_ms; /* of the line in hand; negative if it is not known */
};

/* Whether a line that matches no row may yet mean something. */
static inline bool match_memory_is_open(const struct match_memory *memory)
{
    return memory->trace_lines_left || memory->rule == RULE_DISPLAY_FAILED ||
           memory->rule == RULE_VOLUME_ERROR;
}

enum match {
    MATCH_NONE,
    MATCH_SILENT,   /* a message that we know, with nothing to report yet */
    MATCH_OBSERVED, /* out's kind, count and details are filled in */
};

/* Borrows the policy. */
struct matcher *matcher_new(const struct policy *policy);
void matcher_free(struct matcher *matcher); /* accepts NULL */

/* By the Xid formats and the table. */
enum match matcher_match(struct matcher *matcher, struct span message, struct match_memory *memory,
                         struct observation *out);

/* By the site's patterns, which see every message but an Xid. */
enum match matcher_match_site(const struct matcher *matcher, struct span message,
                              struct observation *out);

/* Whether neither of those makes anything of `message`, outside a stack trace. */
bool matcher_ignores(struct matcher *matcher, struct span message);

/* Whether `message` is the start of one that we know, and stops before it says enough. */
bool matcher_finds_cut(struct matcher *matcher, struct span message);

/* Whether a fault of the NVIDIA driver's is quoted anywhere in `text`. */
bool matcher_finds_quoted(struct matcher *matcher, struct span text);

/* As matcher_match(), for a later line of a message whose first line matched. */
enum match matcher_match_continued(struct matcher *matcher, struct span message,
                                   struct match_memory *memory, struct observation *out);

/* Reports a line that may tell of a fault and cannot be read. */
enum match match_unread(struct observation *out);
