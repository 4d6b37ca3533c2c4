/* SPDX-License-Identifier: Apache-2.0 */
/* log_prefix: takes off what dmesg, syslog, the journal, grep and a ticket put around a kernel
 * message, and says who wrote the line. */
#pragma once

#include "read/kernel/log_time.h"

enum line_kind {
    LINE_BARE,      /* no wrapper: dmesg -t, or any other text */
    LINE_KERNEL,    /* wrapped, and the kernel's */
    LINE_USER,      /* wrapped, and from user space */
    LINE_CONTINUED, /* a further line of the message above */
    LINE_REPEAT,    /* syslog's "last message repeated" */
};

#define UPTIME_UNKNOWN INT64_C(-1)

struct log_line {
    enum line_kind kind;
    struct span message;
    struct span host;           /* may be empty */
    bool host_unsure;           /* the wrapper does not show for sure whether it has one */
    bool same_time;             /* dmesg -H gave only the time since the line above */
    struct span stamp;          /* may be empty */
    int64_t wall_ms;            /* instead of a stamp; or TIME_UNKNOWN */
    int64_t uptime_ms;          /* or UPTIME_UNKNOWN */
    struct span uptime_seconds; /* the digits of its whole seconds */
    uint64_t boot_id;           /* or 0 */
    uint64_t count;
    size_t indent;
    bool has_lead; /* something came before the wrapper */
    bool untagged; /* of LINE_USER: it has no tag, and begins as a message of the kernel's does */
};

/* dmesg and journalctl indent a message's further lines by the width of the wrapper, which is
 * never less than this. */
enum {
    LOG_PREFIX_WIDTH_MIN = 14
};

/* A line indented by `continued_indent` or more is a continuation. 0 says that none can be. */
void log_prefix_parse(struct span text, size_t continued_indent, struct log_line *out);

/* Takes off one quoting mark, line number or label, of any line. *label is set only by the last. */
bool log_prefix_take_lead(struct span *text, struct span *label);
