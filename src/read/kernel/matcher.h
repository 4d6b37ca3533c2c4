/* SPDX-License-Identifier: Apache-2.0 */
/* matcher: identifies a kernel message by the formats of GPU errors, the table of messages and the
 * site's patterns. All of them must match at the start of the message. */
#pragma once

#include "config/policy.h"
#include "model/observation.h"
#include "read/kernel/optional_devices.h"

struct matcher;

/* The state from a node's earlier lines that is needed to match later ones. Zero it at first. */
struct match_memory {
    enum rule_id rule; /* the rule and address of the last row with SAVES_SUBJECT */
    struct pci_address pci;

    enum rule_id trace_opened_by;
    unsigned trace_lines_left; /* 0 outside a stack trace */

    struct optional_devices optional;
    bool saw_boot, saw_disk;
    uint64_t seen_once; /* a bit for each subject of a ONCE_AT_BOOT row, by its hash */

    /* Set by the caller. */
    bool is_own_log;   /* the log is this node's, so sysfs describes its devices */
    int64_t uptime_ms; /* of the current line; negative if unknown */
};

/* Whether the next line can matter even if it matches no row. */
static inline bool match_memory_is_open(const struct match_memory *memory)
{
    return memory->trace_lines_left || memory->rule == RULE_DISPLAY_FAILED ||
           memory->rule == RULE_VOLUME_ERROR;
}

enum match {
    MATCH_NONE,
    MATCH_SILENT,   /* a known message, with nothing to report yet */
    MATCH_OBSERVED, /* out's kind, count and details are filled in */
};

/* Borrows the policy. */
struct matcher *matcher_new(const struct policy *policy);
void matcher_free(struct matcher *matcher); /* accepts NULL */

/* Matches the formats of GPU errors and the table. */
enum match matcher_match(struct matcher *matcher, struct span message, struct match_memory *memory,
                         struct observation *out);

/* Matches the site's patterns, which apply to every message except a GPU error. */
enum match matcher_match_site(const struct matcher *matcher, struct span message,
                              struct observation *out);

/* Whether neither function above matches `message`, outside a stack trace. */
bool matcher_ignores(struct matcher *matcher, struct span message);

/* Whether `message` is the start of a known message, cut too short to be identified. */
bool matcher_finds_cut(struct matcher *matcher, struct span message);

/* Whether a fault message of a GPU driver appears anywhere in `text`. */
bool matcher_finds_quoted(struct matcher *matcher, struct span text);

/* Like matcher_match(), for a later line of a message whose first line matched. */
enum match matcher_match_continued(struct matcher *matcher, struct span message,
                                   struct match_memory *memory, struct observation *out);

/* Fills *out for a line that may report a fault but cannot be parsed. */
enum match match_unread(struct observation *out);
