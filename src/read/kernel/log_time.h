/* SPDX-License-Identifier: Apache-2.0 */
/* log_time: the ways in which logs spell a time. Only the stamps of lines that matter are turned
 * into times. */
#pragma once

#include "base/span.h"

/* What a stamp with no year is read against. Only now_ms needs setting. */
struct calendar {
    int64_t now_ms;
    int64_t dated_ms; /* the latest stamp that gave its year */
};

/* Takes one of the forms of DATE_LOG. */
bool log_time_take(struct span *text, struct span *out);

/* A stamp with no zone is local time. One with no year is near the last that had one, or else
 * the latest such date that has passed. Gives TIME_UNKNOWN for a month that is not in English,
 * and where date_ms() does. */
int64_t log_time_ms(struct span text, struct calendar *calendar);

/* For such a stamp, what date_rough_ms() gives. */
int64_t log_time_rough_ms(struct span text, const struct calendar *calendar);

/* Takes "1843.308145". */
bool log_time_take_seconds(struct span *text, int64_t *out_ms);
