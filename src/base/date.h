/* SPDX-License-Identifier: Apache-2.0 */
/* date: a date and time as it was written, and the instant that it stands for. */
#pragma once

#include "base/clock.h"
#include "base/span.h"

/* With neither an offset nor a zone's name, it is local time. */
struct date {
    int year, month, day, hour, minute, second, ms; /* January is 1 */
    bool may_swap; /* the day and the month could be in either order */
    bool has_offset;
    bool west; /* of UTC */
    int offset_hours, offset_minutes;
    struct span zone; /* such as "JST"; it counts only if there is no offset */
};

/* Compares the zone's name, in any letter case. */
bool date_zone_is(const struct date *date, const char *name);

/* False only if it has no offset, and a zone's name that is unknown or ambiguous. The local zone's
 * name is always known. */
bool date_zone_is_known(const struct date *date);

/* TIME_UNKNOWN if there is no such date or time, if it is before 1970, or if its zone is not known.
 */
int64_t date_ms(const struct date *date);

/* An approximate time, only for sorting a date that date_ms() refuses: 30 February is the end of
 * February, and an unknown zone is UTC. It may still be TIME_UNKNOWN. */
int64_t date_rough_ms(struct date date);
