/* SPDX-License-Identifier: Apache-2.0 */
/* date: a date and time as it was written, and the instant that it stands for. Every reader of
 * dates fills one in. */
#pragma once

#include "base/clock.h"
#include "base/span.h"

/* With neither an offset nor a zone's name, it is local time. */
struct date {
    int year, month, day, hour, minute, second, ms; /* January is 1 */
    bool has_offset;
    bool west; /* of UTC */
    int offset_hours, offset_minutes;
    struct span zone; /* such as "JST"; it counts only if there is no offset */
};

/* Takes exactly `count` digits. */
static inline bool date_take_digits(struct span *text, size_t count, int *out)
{
    int value = 0;
    for (size_t i = 0; i < count; i++) {
        if (!is_digit(span_peek(*text, i)))
            return false;
        value = value * 10 + text->at[i] - '0';
    }
    text->at += count;
    *out = value;
    return true;
}

/* Takes "09:30", "09:30:00" or "09:30:00.25". If it fails, it may have moved the span. */
bool date_take_time(struct span *text, struct date *date);

/* Takes ".25" or ",25", if that comes next. */
void date_take_fraction(struct span *text, struct date *date);

/* Takes "+09", "-0330" or "+05:30". */
bool date_take_offset(struct span *text, struct date *date);

/* Takes an offset, a zone's name whether it is known or not, or both, as in "UTC+9" and
 * "+0900 JST". */
bool date_take_zone(struct span *text, struct date *date);

/* Whether it has no zone's name, or one that gives its offset: the local zone's, or one of those
 * that has a single meaning. */
bool date_zone_is_known(const struct date *date);

/* TIME_UNKNOWN if there is no such date or time, if it is before 1970, or if its zone is not known.
 */
int64_t date_ms(const struct date *date);

/* A time that serves only to put such a date in order among its neighbours: 30 February is the end
 * of February, and a zone that is not known is UTC. It may still be TIME_UNKNOWN. */
int64_t date_rough_ms(struct date date);
