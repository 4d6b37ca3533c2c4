/* SPDX-License-Identifier: Apache-2.0 */
#include "read/kernel/log_time.h"

#include <time.h>

#include "base/date.h"

bool log_time_take_seconds(struct span *text, int64_t *out_ms)
{
    struct span rest = *text;
    uint64_t seconds = 0, fraction = 0;
    if (!span_take_number(&rest, &seconds) || seconds > UINT32_MAX || !span_take(&rest, "."))
        return false;

    struct span digits = span_head(rest, 3);
    if (!span_take_number(&rest, &fraction))
        return false;
    uint64_t ms = 0;
    if (span_len(digits) < 3 || !span_to_number(digits, &ms))
        ms = 0;
    *out_ms = (int64_t)(seconds * SECOND_MS + ms);
    *text = rest;
    return true;
}

/* Only for comparing: it gives each month 32 days. */
static int hour_of_year(int month, int day, int hour)
{
    return (month * 32 + day) * 24 + hour;
}

static int infer_year(struct date date, const struct calendar *calendar)
{
    int64_t latest_ms = calendar->now_ms + DAY_MS; /* the log's zone may be ahead of ours */
    if (calendar->dated_ms != TIME_UNKNOWN && calendar->dated_ms + 183 * DAY_MS < latest_ms)
        latest_ms = calendar->dated_ms + 183 * DAY_MS;

    struct tm latest;
    gmtime_r(&(time_t){latest_ms / SECOND_MS}, &latest);
    bool is_to_come = hour_of_year(date.month, date.day, date.hour) >
                      hour_of_year(latest.tm_mon + 1, latest.tm_mday, latest.tm_hour);
    return latest.tm_year + 1900 - is_to_come;
}

/* The month is 0 if the text is not a timestamp, or if its month is not in English. */
static struct date read_date(struct span text, const struct calendar *calendar, bool *has_year)
{
    struct date date = {0};
    if (!date_take(&text, DATE_LOG, &date))
        return date;
    *has_year = date.year != 0;
    if (!*has_year)
        date.year = infer_year(date, calendar);
    return date;
}

int64_t log_time_ms(struct span text, struct calendar *calendar)
{
    bool has_year = false;
    struct date date = read_date(text, calendar, &has_year);
    int64_t ms = date_ms(&date);
    if (has_year && ms != TIME_UNKNOWN)
        calendar->dated_ms = ms;
    return ms;
}

int64_t log_time_rough_ms(struct span text, const struct calendar *calendar)
{
    return date_rough_ms(read_date(text, calendar, &(bool){false}));
}
