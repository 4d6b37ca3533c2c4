/* SPDX-License-Identifier: Apache-2.0 */
#include "read/kernel/boots.h"

#include <sys/param.h>

#include "base/clock.h"

struct timeline timeline_make(void)
{
    return (struct timeline){.boot = BOOT_FIRST};
}

void timeline_start_telling(struct timeline *timeline, int64_t time_ms)
{
    /* A rotated log goes on where the last file ended. In one that overlaps it, the uptime falls
     * with no reboot. */
    timeline->goes_on = timeline->ended_ms != TIME_UNKNOWN &&
                        time_ms >= MAX(timeline->ended_ms, timeline->newest_ms);
    if (!timeline->goes_on)
        timeline->uptime_s = 0;
    timeline->ended_ms = TIME_UNKNOWN;
    timeline->placed_uptime_ms = 0;
    timeline->told_until_ms = timeline->newest_ms;
    /* One that starts within the present boot stays in it, whatever its clock does. */
    int64_t boundary_ms = MAX(timeline->earlier_than_ms, timeline->boot_began_ms);
    timeline->earlier_than_ms = time_ms < boundary_ms ? boundary_ms : TIME_UNKNOWN;
    /* A reversed log starts with its newest line. */
    timeline->newest_ms = MAX(timeline->newest_ms, time_ms);
}

/* A boot from before `newest_ms` is not the present one. */
static bool boot_since(struct timeline *timeline, int64_t time_ms, int64_t newest_ms)
{
    if (time_ms != TIME_UNKNOWN && time_ms < newest_ms) {
        timeline->earlier_than_ms = MAX(timeline->earlier_than_ms, time_ms);
        return false;
    }
    timeline->boot++;
    timeline->goes_on = false;
    timeline->placed_uptime_ms = 0;
    timeline->boot_began_ms = time_ms;
    timeline->earlier_than_ms = TIME_UNKNOWN;
    return true;
}

bool timeline_boot(struct timeline *timeline, int64_t time_ms)
{
    return boot_since(timeline, time_ms, timeline->newest_ms);
}

bool timeline_uptime_fell(struct timeline *timeline, int64_t uptime_ms, int64_t time_ms,
                          bool adjacent)
{
    if (time_ms != TIME_UNKNOWN) {
        int64_t began_ms = time_ms - uptime_ms;
        /* A file's first line is later than a boot that fell between two files. */
        int64_t newest_ms = timeline->goes_on ? timeline->told_until_ms : timeline->newest_ms;
        return began_ms > 0 && boot_since(timeline, began_ms, newest_ms);
    }
    /* With no date, excerpts pasted out of order look much the same. */
    return adjacent && uptime_is_first_moments(uptime_ms) &&
           timeline->uptime_s * SECOND_MS - uptime_ms > MINUTE_MS &&
           timeline_boot(timeline, TIME_UNKNOWN);
}

void timeline_place(struct timeline *timeline, struct observation *observation, int64_t uptime_ms)
{
    int64_t time_ms = observation->time_ms;
    bool dated = time_ms != TIME_UNKNOWN;

    observation->boot =
        dated && time_ms < timeline->earlier_than_ms ? BOOT_EARLIER : timeline->boot;
    /* Some logs give whole seconds only. */
    observation->retold |= dated && time_ms / SECOND_MS <= timeline->told_until_ms / SECOND_MS;
    timeline->goes_on = false;
    timeline->newest_ms = MAX(timeline->newest_ms, observation_order_ms(observation));
    timeline->placed_uptime_ms = MAX(timeline->placed_uptime_ms, uptime_ms);
}
