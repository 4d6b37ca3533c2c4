/* SPDX-License-Identifier: Apache-2.0 */
/* log_time: the timestamps of log lines. Only those of lines that matter are converted to times. */
#pragma once

#include "base/span.h"

/* The context that gives a year to a timestamp without one. The caller sets only now_ms. */
struct calendar {
    int64_t now_ms;
    int64_t dated_ms; /* the latest timestamp that had a year */
};

/* A timestamp with no zone is local time. One with no year is placed near the last that had a year,
 * or else at the latest such date in the past. Returns TIME_UNKNOWN if the month is not in English,
 * or if date_ms() does. */
int64_t log_time_ms(struct span text, struct calendar *calendar);

/* The same with date_rough_ms(), for a timestamp that log_time_ms() refuses. */
int64_t log_time_rough_ms(struct span text, const struct calendar *calendar);

/* Takes "1843.308145". */
bool log_time_take_seconds(struct span *text, int64_t *out_ms);
