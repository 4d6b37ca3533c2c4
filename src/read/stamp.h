/* SPDX-License-Identifier: Apache-2.0 */
/* stamp: the ways in which logs spell a time. Taking a stamp is cheap and happens on every line;
 * only those that matter are then turned into a time. */
#pragma once

#include "base/span.h"

struct stamp {
    bool present, zoned;
    int16_t year;  /* 0 when the log leaves it out */
    int16_t month; /* 0 when it is named instead */
    char month_name[4];
    int16_t day, hour, minute, second, ms;
    int16_t zone_minutes; /* east of UTC */
};

/* What a stamp with no year or zone is read against. Only now_ms needs setting. */
struct calendar {
    int64_t now_ms;
    int64_t dated_ms; /* the latest stamp that gave its year */
    int64_t cached_hour_ms, cached_offset_ms;
};

/* "2026-08-03T21:09:44.5+02:00", with a space or a comma as dmesg and others have it. */
bool stamp_take_iso(struct span *text, struct stamp *out);

/* "Apr  7 06:22:03", in any language, and dmesg's "Dec25 11:13". */
bool stamp_take_named(struct span *text, struct stamp *out);

/* "1843.308145", as microseconds. */
bool stamp_take_seconds(struct span *text, int64_t *out_us);

/* A stamp with no zone is local time. One with no year is near the last that had one, or else
 * the latest such date that has passed. Gives TIME_UNKNOWN for a month that is not in English. */
int64_t stamp_time(const struct stamp *stamp, struct calendar *calendar);
