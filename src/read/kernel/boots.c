/* SPDX-License-Identifier: Apache-2.0 */
#include "read/kernel/boots.h"

#include <sys/param.h>

#include "base/clock.h"

void boots_start_segment(struct boots *boots, int64_t time_ms)
{
    /* A rotated log continues where the previous file ended. In a file that overlaps the previous
     * one, the uptime falls without a reboot. */
    boots->continues =
        boots->ended_ms != TIME_UNKNOWN && time_ms >= MAX(boots->ended_ms, boots->newest_ms);
    if (!boots->continues)
        boots->uptime_s = 0;
    boots->ended_ms = TIME_UNKNOWN;
    boots->max_uptime_ms = 0;
    boots->read_until_ms = boots->newest_ms;
    /* A segment that starts in the current boot stays in that boot, even if its clock goes back. */
    int64_t boundary_ms = MAX(boots->earlier_than_ms, boots->boot_began_ms);
    boots->earlier_than_ms = time_ms < boundary_ms ? boundary_ms : TIME_UNKNOWN;
    /* A reversed log starts with its newest line. */
    boots->newest_ms = MAX(boots->newest_ms, time_ms);
}

/* A boot that began before `newest_ms` is not the current boot. */
static bool boot_since(struct boots *boots, int64_t time_ms, int64_t newest_ms)
{
    if (time_ms != TIME_UNKNOWN && time_ms < newest_ms) {
        boots->earlier_than_ms = MAX(boots->earlier_than_ms, time_ms);
        return false;
    }
    boots->boot++;
    boots->continues = false;
    boots->max_uptime_ms = 0;
    boots->boot_began_ms = time_ms;
    boots->earlier_than_ms = TIME_UNKNOWN;
    return true;
}

bool boots_begin(struct boots *boots, int64_t time_ms)
{
    return boot_since(boots, time_ms, boots->newest_ms);
}

bool boots_uptime_fell(struct boots *boots, int64_t uptime_ms, int64_t time_ms, bool adjacent)
{
    if (time_ms != TIME_UNKNOWN) {
        int64_t began_ms = time_ms - uptime_ms;
        /* If the boot was between two files, it is earlier than this file's first line. */
        int64_t newest_ms = boots->continues ? boots->read_until_ms : boots->newest_ms;
        return began_ms > 0 && boot_since(boots, began_ms, newest_ms);
    }
    /* Without dates, excerpts pasted out of order can look like a reboot, so require more. */
    return adjacent && uptime_is_before_modules(uptime_ms) &&
           boots->uptime_s * SECOND_MS - uptime_ms > MINUTE_MS && boots_begin(boots, TIME_UNKNOWN);
}

void boots_assign(struct boots *boots, struct observation *observation, int64_t uptime_ms)
{
    int64_t time_ms = observation->time_ms;
    bool dated = time_ms != TIME_UNKNOWN;

    observation->boot = dated && time_ms < boots->earlier_than_ms ? BOOT_EARLIER : boots->boot;
    /* Some logs give whole seconds only. */
    observation->may_repeat |= dated && time_ms / SECOND_MS <= boots->read_until_ms / SECOND_MS;
    boots->continues = false;
    boots->newest_ms = MAX(boots->newest_ms, observation_order_ms(observation));
    boots->max_uptime_ms = MAX(boots->max_uptime_ms, uptime_ms);
}
