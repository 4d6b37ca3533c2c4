/* SPDX-License-Identifier: Apache-2.0 */
/* boots: decides which boot each of a node's log lines belongs to, and whether an earlier file may
 * already have had the line. Logs can be rotated, reversed or overlapping. If a reboot is not
 * certain, none is reported, so that an active fault is never shown as history. A segment is one
 * file, or one section of a bug report. */
#pragma once

#include "model/observation.h"

/* Start with `boot` at BOOT_FIRST, and the rest zeroed. */
struct boots {
    uint32_t boot;
    uint64_t boot_id;
    int64_t uptime_s;        /* of the last line that had an uptime */
    int64_t max_uptime_ms;   /* the highest in this boot's observations */
    int64_t newest_ms;       /* the newest time of any observation */
    int64_t boot_began_ms;   /* by the clock of the segment that showed the boot */
    int64_t earlier_than_ms; /* a line before this time belongs to an earlier boot */
    int64_t read_until_ms;   /* the newest time in the earlier segments */
    int64_t ended_ms;        /* when the last file ended; unknown once a new segment starts */
    bool continues;          /* this segment follows that file, and has no observation yet */
};

/* Call it when a new segment starts, at `time_ms`. */
void boots_start_segment(struct boots *boots, int64_t time_ms);

/* Call it when a boot began at `time_ms`, which may be unknown. Returns whether that boot becomes
 * the current one. */
bool boots_begin(struct boots *boots, int64_t time_ms);

/* Call it when the uptime has fallen to `uptime_ms`, in a line written at `time_ms`. `adjacent`
 * means that the previous line was from the same log. Returns whether this shows a new boot. */
bool boots_uptime_fell(struct boots *boots, int64_t uptime_ms, int64_t time_ms, bool adjacent);

/* Sets the observation's boot from its time, and flags it if it may be a duplicate. */
void boots_assign(struct boots *boots, struct observation *observation, int64_t uptime_ms);

/* Messages from different processors can be slightly out of order. */
static inline bool boots_uptime_falls(const struct boots *boots, int64_t uptime_s)
{
    return uptime_s + 1 < boots->uptime_s;
}

/* Whether the uptime is too low for the node to have started any job. */
static inline bool uptime_is_early(int64_t uptime_ms)
{
    return uptime_ms >= 0 && uptime_ms < 30000;
}

/* Whether the uptime is too low for the kernel to have loaded any module. */
static inline bool uptime_is_before_modules(int64_t uptime_ms)
{
    return uptime_ms >= 0 && uptime_ms < 3000;
}
