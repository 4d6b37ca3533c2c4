/* SPDX-License-Identifier: Apache-2.0 */
/* boots: which boot each of one node's lines belongs to, and whether an earlier file has told
 * it already. Logs come rotated, reversed and overlapping; when in doubt a boot is not announced,
 * so that a fault stays active rather than passing for history. */
#pragma once

#include "model/observation.h"

struct boots {
    uint32_t boot;
    uint64_t boot_id;
    int64_t uptime_s;        /* of the last line that gave one */
    int64_t max_uptime_ms;   /* the highest of this boot that has been placed */
    int64_t newest_ms;       /* of all that has been placed */
    int64_t boot_began_ms;   /* by the clock of the telling that announced it */
    int64_t earlier_than_ms; /* a line before this is of an earlier boot */
    int64_t read_until_ms;   /* the newest time in the files before this one */
    int64_t ended_ms;        /* of the file that told of it last, until another telling starts */
    bool continues;          /* from that file, and nothing of this one has been placed yet */
};

struct boots boots_make(void);

/* Another file, or another section of a bug report, starts at `time_ms`. */
void boots_start_segment(struct boots *boots, int64_t time_ms);

/* A boot began at `time_ms`, which may be unknown. Returns whether it is a new present one. */
bool boots_begin(struct boots *boots, int64_t time_ms);

/* The uptime has fallen to `uptime_ms` in a line written at `time_ms`. `adjacent` says that the
 * line above was of the same log. Returns whether that shows a new boot. */
bool boots_uptime_fell(struct boots *boots, int64_t uptime_ms, int64_t time_ms, bool adjacent);

/* Sets the boot of an observation that has its time, and marks it if it may be retold. */
void boots_assign(struct boots *boots, struct observation *observation, int64_t uptime_ms);

/* Messages from different processors can be slightly out of order. */
static inline bool boots_uptime_falls(const struct boots *boots, int64_t uptime_s)
{
    return uptime_s + 1 < boots->uptime_s;
}

/* Whether a line with this uptime is from before the node took any work. */
static inline bool uptime_is_early(int64_t uptime_ms)
{
    return uptime_ms >= 0 && uptime_ms < 30000;
}

/* Whether it is from before the kernel loaded any module. */
static inline bool uptime_is_before_modules(int64_t uptime_ms)
{
    return uptime_ms >= 0 && uptime_ms < 3000;
}
