/* SPDX-License-Identifier: Apache-2.0 */
/* date: the one parser of dates and times. A caller chooses the forms that it accepts, and gets the
 * date as it was written, from which date_ms() gives the instant. */
#pragma once

#include "base/clock.h"
#include "base/span.h"

/* With neither an offset nor a zone's name, it is local time. */
struct date {
    int year, month, day, hour, minute, second, ms; /* January is 1 */
    bool may_swap; /* the day and the month could be in either order */
    bool has_offset;
    bool west; /* the offset is west of UTC */
    int offset_hours, offset_minutes;
    struct span zone; /* such as "JST"; it counts only if there is no offset */
};

enum date_forms {
    /* "2025-03-11T09:00:10.596+00:00", and the variants that loggers and databases write: ",596",
     * "+01", " +0100", " JST", no zone, or a date alone. */
    DATE_RFC3339,

    /* The start of a log line: "2026-08-03T21:09:44.5+02:00", "Apr  7 06:22:03", and the similar
     * forms of dmesg and journalctl, perhaps after the day of the week. The year is 0 if there is
     * none. A month's name may be in any language, but the month is 0 unless it is English. */
    DATE_LOG,

    /* What people and spreadsheets write: "14.03.2026 8:00 AM EDT", "March 14, 2026 09:30" or
     * "2026/3/14 0930". "01/02/2026" is read with the day first, and sets `may_swap`. */
    DATE_TABLE,
};

/* Takes a date from the start of `text`, without checking that there is such a date. If it fails,
 * the span and *out are unchanged. `out` may be NULL, which is faster. */
bool date_take(struct span *text, enum date_forms forms, struct date *out);

/* False only if it has no offset, and a zone's name that is unknown or ambiguous. The local zone's
 * name is always known. */
bool date_zone_is_known(const struct date *date);

/* TIME_UNKNOWN if there is no such date or time, it is before 1970, or its zone is not known. */
int64_t date_ms(const struct date *date);

/* An approximate time, only for sorting a date that date_ms() refuses: 30 February is the end of
 * February, and an unknown zone is UTC. It may still be TIME_UNKNOWN. */
int64_t date_rough_ms(struct date date);
