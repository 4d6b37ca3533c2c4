/* SPDX-License-Identifier: Apache-2.0 */
/* hosts: holds the state of each node that appears in a set of logs. */
#pragma once

#include "base/map.h"
#include "read/kernel/boots.h"
#include "read/kernel/matcher.h"

enum {
    HOSTS_MAX = 100000
};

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

/* Finds or adds a host. Returns NULL past HOSTS_MAX. */
struct host *hosts_get(struct hosts *hosts, struct span name);

/* Call it at the end of each file. Its hosts are those with a line in segment `first` or later, and
 * their number is returned. If the file had a kernel line from any host, it counts as a kernel log
 * for them all. If `end_ms` is known, each gets a tick at that time. A `problem` makes them blind.
 */
size_t hosts_end_file(struct hosts *hosts, uint32_t first, int64_t end_ms, const char *problem,
                      struct observer observer);

/* Sends each host's coverage to `observer`. */
void hosts_report_coverage(const struct hosts *hosts, struct observer observer);

void hosts_clear(struct hosts *hosts);
