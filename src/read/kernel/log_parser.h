/* SPDX-License-Identifier: Apache-2.0 */
/* log_parser: turns the lines of one log into observations, and finds the node and boot of each
 * line. It uses log_prefix to find who wrote a line, and the matcher to find what it means. */
#pragma once

#include "base/map.h"
#include "read/gpu/backend.h"
#include "read/kernel/boots.h"
#include "read/kernel/log_prefix.h"
#include "read/kernel/matcher.h"

enum {
    HOSTS_MAX = 100000
};

/* A node that appears in the logs. */
struct host {
    char *name; /* printable */
    struct span name_span;
    struct boots boots;
    struct match_memory memory;
    uint32_t segment; /* the last segment with a line from this host */
    uint64_t kernel_lines;
    bool in_kernel_log; /* it was in a file with kernel lines, so no fault means healthy */
    bool partial;
    bool has_bug_report;
    char *problem; /* why its log could not be read completely */

    /* The observation from its last line, for "last message repeated". */
    struct observation *last;
    bool last_repeatable;
};

struct hosts {
    struct map by_name;
    uint64_t kernel_lines; /* in the files that have ended */
};

/* The state that all logs of one run share. */
struct log_context {
    struct observer observer;
    struct matcher *matcher;
    struct hosts hosts;
    uint32_t segments;
};

struct log_parser {
    /* Set by the caller. */
    struct log_context *context;
    const char *name; /* the node of the lines that name no host */
    bool one_node;    /* all lines belong to that node, whatever host they name */
    int64_t boot_ms;  /* the time at uptime 0; set only when reading /dev/kmsg */
    struct calendar calendar;

    bool recognised; /* at least one line looked like a log line */
    bool has_prefixes;
    bool has_log_section; /* of a bug report */
    int64_t end_ms;       /* the time of the last line; set by the caller at the end */
    bool overflowed;      /* there are more than HOSTS_MAX hosts */

    struct host *own_host;  /* the host called `name`, once it has a line */
    struct host *sole_host; /* the first host that a line named */
    bool many_hosts;
    uint32_t segment, hostless_segment;

    enum section section;
    bool in_last_boot, last_boot_reported; /* of a bug report */
    bool boot_marked;                      /* a journal marker starts a new boot at the next line */
    uint64_t marked_id;

    /* About the previous line. */
    struct log_line line; /* its text is invalid once the caller reads the next line */
    bool line_is_typical;
    struct host *above_host;
    size_t continued_indent; /* 0 if it had no prefix */
    bool above_matched;
    char minute[16]; /* the last timestamp of dmesg -H */
    int64_t above_ms;
};

/* Starts a new segment. Call it before the first line. */
void log_parser_begin(struct log_parser *parser);

/* `unterminated` means that the file ends in this line, with no newline. Returns false, and reports
 * nothing, if the line is cut at a place that changes its meaning. */
bool log_parser_add(struct log_parser *parser, struct span text, bool unterminated);

/* Returns the host called parser->name, or NULL beyond HOSTS_MAX. */
struct host *log_parser_own_host(struct log_parser *parser);

void hosts_report_coverage(const struct hosts *hosts, struct observer observer);
void hosts_clear(struct hosts *hosts);
