/* SPDX-License-Identifier: Apache-2.0 */
/* log_prefix: parses the prefix that dmesg, syslog, the journal, grep or a ticket puts before a
 * kernel message, and finds whether the kernel or user space wrote the line. */
#pragma once

#include "read/kernel/log_time.h"

enum line_kind {
    LINE_BARE,      /* no prefix: dmesg -t, or any other text */
    LINE_KERNEL,    /* has a prefix, and is from the kernel */
    LINE_USER,      /* has a prefix, and is from user space */
    LINE_CONTINUED, /* a further line of the previous message */
    LINE_REPEAT,    /* syslog's "last message repeated" */
};

#define UPTIME_UNKNOWN INT64_C(-1)

struct log_line {
    enum line_kind kind;
    struct span message;
    struct span host;           /* may be empty */
    bool host_unsure;           /* the prefix does not clearly show whether there is a host */
    bool same_time;             /* dmesg -H gave only the time since the previous line */
    struct span stamp;          /* may be empty */
    int64_t wall_ms;            /* instead of a stamp; or TIME_UNKNOWN */
    int64_t uptime_ms;          /* or UPTIME_UNKNOWN */
    struct span uptime_seconds; /* the digits of its whole seconds */
    uint64_t boot_id;           /* or 0 */
    uint64_t count;
    size_t indent;
    bool has_lead; /* a quote mark, label or indent came before the prefix */
    bool untagged; /* for LINE_USER: it has no tag, and begins like a kernel message */
};

/* dmesg and journalctl indent a message's further lines by the width of the prefix, which is at
 * least this. */
enum {
    LOG_PREFIX_WIDTH_MIN = 14
};

/* A line indented by `continued_indent` or more is a continuation. With 0, no line is. */
void log_prefix_parse(struct span text, size_t continued_indent, struct log_line *out);

/* Takes one quote mark, line number or label from the start of any line. Only a label sets
 * *label. */
bool log_prefix_take_lead(struct span *text, struct span *label);
