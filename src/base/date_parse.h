/* SPDX-License-Identifier: Apache-2.0 */
/* date_parse: the one parser of dates and times. A caller only chooses the forms it accepts. */
#pragma once

#include "base/date.h"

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
