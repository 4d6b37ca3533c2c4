/* SPDX-License-Identifier: Apache-2.0 */
#include "read/stamp.h"

#include <time.h>

#include "base/clock.h"
#include "base/text.h"

enum {
    MONTH_BYTES_MAX = 24
};

static inline bool take_digits(struct span *text, size_t count, int16_t *out)
{
    if (span_len(*text) < count)
        return false;
    int value = 0;
    for (size_t i = 0; i < count; i++) {
        if (!is_digit(text->at[i]))
            return false;
        value = value * 10 + text->at[i] - '0';
    }
    text->at += count;
    *out = (int16_t)value;
    return true;
}

static inline bool take_time_of_day(struct span *text, struct stamp *out)
{
    if (!take_digits(text, 2, &out->hour) || !span_take(text, ":") ||
        !take_digits(text, 2, &out->minute))
        return false;
    if (span_take(text, ":") && !take_digits(text, 2, &out->second))
        return false;

    if (is_digit(span_peek(*text, 1)) && (span_take(text, ".") || span_take(text, ","))) {
        take_digits(text, 3, &out->ms);
        while (is_digit(span_peek(*text, 0)))
            text->at++;
    }
    return out->present = true;
}

static void take_zone(struct span *text, struct stamp *out)
{
    struct span rest = *text;
    int16_t hours = 0, minutes = 0;
    bool west = span_take(&rest, "-");

    if ((west || span_take(&rest, "+")) && take_digits(&rest, 2, &hours)) {
        span_take(&rest, ":");
        take_digits(&rest, 2, &minutes);
    } else if (west || !(span_take(&rest, "Z") || span_take(&rest, " UTC"))) {
        return;
    }
    out->zoned = true;
    out->zone_minutes = (int16_t)((west ? -1 : 1) * (hours * 60 + minutes));
    *text = rest;
}

static inline bool take_date_separator(struct span *text)
{
    return span_take(text, "-") || span_take(text, "/");
}

bool stamp_take_iso(struct span *text, struct stamp *out)
{
    struct span rest = *text;
    *out = (struct stamp){0};

    if (!take_digits(&rest, 4, &out->year) || !take_date_separator(&rest) ||
        !take_digits(&rest, 2, &out->month) || !take_date_separator(&rest) ||
        !take_digits(&rest, 2, &out->day) || !(span_take(&rest, "T") || span_take(&rest, " ")) ||
        !take_time_of_day(&rest, out))
        return false;
    take_zone(&rest, out);
    *text = rest;
    return true;
}

/* A month may begin with its number, as "9月" does, but is never digits alone. */
static inline bool take_month(struct span *text, struct stamp *out)
{
    struct span rest = span_head(*text, MONTH_BYTES_MAX);
    while (is_digit(span_peek(rest, 0)))
        rest.at++;
    const char *name = rest.at;
    while (!span_empty(rest) && (is_letter(*rest.at) || (*rest.at & 0x80)))
        rest.at++;
    if (rest.at == name)
        return false;

    if (rest.at - text->at == 3)
        memcpy(out->month_name, text->at, 3);
    span_take(&rest, ".");
    text->at = rest.at;
    return true;
}

bool stamp_take_named(struct span *text, struct stamp *out)
{
    struct span rest = *text;
    *out = (struct stamp){0};

    if (!take_month(&rest, out))
        return false;
    span_skip_blanks(&rest);
    if (!(take_digits(&rest, 2, &out->day) || take_digits(&rest, 1, &out->day)) ||
        !span_take(&rest, " "))
        return false;
    if (take_digits(&rest, 4, &out->year))
        span_skip_blanks(&rest);
    if (!take_time_of_day(&rest, out))
        return false;
    *text = rest;
    return true;
}

bool stamp_take_seconds(struct span *text, int64_t *out_us)
{
    static const int64_t scales[] = {0, 100000, 10000, 1000, 100, 10, 1};
    struct span rest = *text;
    uint64_t seconds = 0, fraction = 0;

    if (!span_take_number(&rest, &seconds) || seconds > UINT32_MAX || !span_take(&rest, "."))
        return false;
    const char *digits = rest.at;
    if (!span_take_number(&rest, &fraction) || (size_t)(rest.at - digits) >= ARRAY_LEN(scales))
        return false;
    *out_us = (int64_t)seconds * 1000000 + (int64_t)fraction * scales[rest.at - digits];
    *text = rest;
    return true;
}

/* mktime() looks at the zone file on each call, so its answer is kept for the hour. */
static int64_t local_offset_ms(struct calendar *calendar, struct tm parts, int64_t as_utc_ms)
{
    int64_t hour_ms = as_utc_ms - as_utc_ms % HOUR_MS;
    if (calendar->cached_hour_ms != hour_ms) {
        parts.tm_isdst = -1;
        mktime(&parts);
        calendar->cached_hour_ms = hour_ms;
        calendar->cached_offset_ms = parts.tm_gmtoff * SECOND_MS;
    }
    return calendar->cached_offset_ms;
}

static int64_t utc_ms(struct tm parts)
{
    return timegm(&parts) * SECOND_MS;
}

static int infer_year(struct tm parts, const struct calendar *calendar)
{
    int64_t latest_ms = calendar->now_ms + DAY_MS; /* the log's zone may be ahead of ours */
    if (calendar->dated_ms != TIME_UNKNOWN && calendar->dated_ms + 183 * DAY_MS < latest_ms)
        latest_ms = calendar->dated_ms + 183 * DAY_MS;

    struct tm latest;
    gmtime_r(&(time_t){latest_ms / SECOND_MS}, &latest);
    parts.tm_year = latest.tm_year;
    return parts.tm_year - (utc_ms(parts) > latest_ms);
}

int64_t stamp_time(const struct stamp *stamp, struct calendar *calendar)
{
    static const char *const months[] = {"jan", "feb", "mar", "apr", "may", "jun", "jul",
                                         "aug", "sep", "oct", "nov", "dec", NULL};
    if (!stamp->present)
        return TIME_UNKNOWN;

    struct tm parts = {
        .tm_mon = stamp->month ? stamp->month - 1 : text_index(months, stamp->month_name),
        .tm_mday = stamp->day,
        .tm_hour = stamp->hour,
        .tm_min = stamp->minute,
        .tm_sec = stamp->second,
    };
    if (parts.tm_mon < 0 || parts.tm_mon > 11 || parts.tm_mday < 1 || parts.tm_mday > 31 ||
        parts.tm_hour > 23 || parts.tm_min > 59 || parts.tm_sec > 60)
        return TIME_UNKNOWN;
    parts.tm_year = stamp->year ? stamp->year - 1900 : infer_year(parts, calendar);

    int64_t ms = utc_ms(parts);
    ms -= stamp->zoned ? stamp->zone_minutes * MINUTE_MS : local_offset_ms(calendar, parts, ms);
    if (ms <= 0)
        return TIME_UNKNOWN;
    if (stamp->year)
        calendar->dated_ms = ms;
    return ms + stamp->ms;
}
