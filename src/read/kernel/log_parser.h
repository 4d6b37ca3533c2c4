/* SPDX-License-Identifier: Apache-2.0 */
/* log_parser: turns the lines of one log into observations. It works out which node and boot
 * each line is of; the wrapper says who wrote it, and the matcher what it means. */
#pragma once

#include "read/kernel/hosts.h"
#include "read/kernel/log_prefix.h"
#include "read/nvidia/bug_report.h"

/* What the logs of one run share. */
struct log_context {
    struct observer observer;
    struct matcher *matcher;
    struct hosts hosts;
    uint32_t segments;
};

struct log_parser {
    /* Set by the caller. */
    struct log_context *context;
    const char *name; /* of the node that has the lines which name no host */
    bool one_node;    /* all lines are that node's, whatever they say */
    int64_t boot_ms;  /* when the kernel's own buffer is read: the time at uptime 0 */
    struct calendar calendar;

    bool recognised; /* some line was of a log */
    bool has_prefixes;
    bool has_log_section; /* of a bug report */
    int64_t end_ms;       /* of the last line, once the caller has reached it */
    bool overflowed;      /* there are more than HOSTS_MAX hosts */

    struct host *own_host;  /* the one called `name`, once it has a line */
    struct host *sole_host; /* the first that a line named */
    bool many_hosts;
    uint32_t segment, hostless_segment;

    enum section section;
    bool in_last_boot, last_boot_reported; /* of a bug report */
    bool boot_marked;                      /* the journal has said that the next line's is new */
    uint64_t marked_id;

    /* Of the line above. */
    struct log_line line; /* its text is gone once the caller moves on */
    bool line_is_typical;
    struct host *above_host;
    size_t continued_indent; /* 0 unless it had a wrapper */
    bool above_matched;
    char minute[16]; /* the last stamp of dmesg -H */
    int64_t above_ms;
};

void log_parser_begin(struct log_parser *parser);

/* `unterminated` says that the file stops within this line. Returns false, and reports nothing,
 * if it has then been cut where that changes its meaning. */
bool log_parser_add(struct log_parser *parser, struct span text, bool unterminated);

/* The host called transcript->name. Returns NULL past HOSTS_MAX. */
struct host *log_parser_own_host(struct log_parser *parser);
