/* SPDX-License-Identifier: Apache-2.0 */
/* hosts: the nodes that a set of logs speaks of, and how far each has been read. */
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
    uint32_t segment; /* the last that had a line of it */
    uint64_t kernel_lines;
    bool in_kernel_log; /* it was in a file to which the kernel writes, so its quiet is news */
    bool partial;
    bool has_bug_report;
    char *problem; /* why its log could not be read whole */

    /* What its last line reported, for "last message repeated". */
    struct observation *last;
    bool last_repeatable;
};

struct hosts {
    struct map by_name;
    uint64_t kernel_lines; /* in the files that have ended */
};

/* Finds or adds a host. Returns NULL past HOSTS_MAX. */
struct host *hosts_get(struct hosts *hosts, struct span name);

/* Marks as blind each host that a telling from `first` on had a line of. Returns how many. */
size_t hosts_fail(struct hosts *hosts, uint32_t first, const char *problem);

/* Call it at the end of each file, which is of those same hosts. It is a kernel log if it had a
 * kernel line of any of them. */
void hosts_end_file(struct hosts *hosts, uint32_t first);

/* The file has ended at `time_ms`. Tells `observer` that time for those same hosts. */
void hosts_tick(struct hosts *hosts, uint32_t first, int64_t time_ms, struct observer observer);

/* Tells `observer` how much of each host's log was read. */
void hosts_report_coverage(const struct hosts *hosts, struct observer observer);

void hosts_clear(struct hosts *hosts);
