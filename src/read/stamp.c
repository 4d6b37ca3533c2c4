/* SPDX-License-Identifier: Apache-2.0 */
#include "read/stamp.h"

#include <time.h>

#include "base/clock.h"
#include "base/text.h"

enum {
    MONTH_BYTES_MAX = 24
};

struct stamp {
    bool zoned;
    int16_t year;  /* 0 when the log leaves it out */
    int16_t month; /* 0 when it is named instead */
    char month_name[4];
    int16_t day, hour, minute, second, ms;
    int16_t zone_minutes; /* east of UTC */
};

static bool take_digits(struct span *text, size_t count, int16_t *out)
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

static bool take_time_of_day(struct span *text, struct stamp *out)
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
    return true;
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

static bool take_date_separator(struct span *text)
{
    return span_take(text, "-") || span_take(text, "/");
}

static bool take_iso(struct span *text, struct stamp *out)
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
static bool take_month(struct span *text, struct stamp *out)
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

static bool take_named(struct span *text, struct stamp *out)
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

static bool take_after_weekday(struct span *text, struct stamp *out)
{
    struct span rest = *text;
    if (!take_month(&rest, out) || !span_take(&rest, " "))
        return false;
    span_skip_blanks(&rest);

    if (take_iso(&rest, out)) { /* journalctl -o short-full ends with the zone's name */
        if (!out->zoned && span_take(&rest, " "))
            rest.at = span_take_field(&(struct span){rest.at, rest.end}, ' ').end;
    } else if (take_named(&rest, out)) { /* dmesg -T ends with the year */
        struct span year = rest;
        if (span_take(&year, " ") && take_digits(&year, 4, &out->year))
            rest = year;
    } else {
        return false;
    }
    *text = rest;
    return true;
}

static bool take_any(struct span *text, struct stamp *out)
{
    return take_iso(text, out) || take_named(text, out) || take_after_weekday(text, out);
}

bool stamp_take(struct span *text, struct span *out)
{
    const char *start = text->at;
    struct stamp unused;
    if (!take_any(text, &unused))
        return false;
    *out = (struct span){start, text->at};
    return true;
}

bool stamp_take_seconds(struct span *text, int64_t *out_ms)
{
    struct span rest = *text;
    uint64_t seconds = 0, fraction = 0;
    if (!span_take_number(&rest, &seconds) || seconds > UINT32_MAX || !span_take(&rest, "."))
        return false;

    int16_t ms = 0;
    take_digits(&(struct span){rest.at, rest.end}, 3, &ms);
    if (!span_take_number(&rest, &fraction))
        return false;
    *out_ms = (int64_t)seconds * SECOND_MS + ms;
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

int64_t stamp_time(struct span text, struct calendar *calendar)
{
    static const char *const months[] = {"jan", "feb", "mar", "apr", "may", "jun", "jul",
                                         "aug", "sep", "oct", "nov", "dec", NULL};
    struct stamp stamp;
    if (!take_any(&text, &stamp))
        return TIME_UNKNOWN;

    struct tm parts = {
        .tm_mon = stamp.month ? stamp.month - 1 : text_index(months, stamp.month_name),
        .tm_mday = stamp.day,
        .tm_hour = stamp.hour,
        .tm_min = stamp.minute,
        .tm_sec = stamp.second,
    };
    if (parts.tm_mon < 0 || parts.tm_mon > 11 || parts.tm_mday < 1 || parts.tm_mday > 31 ||
        parts.tm_hour > 23 || parts.tm_min > 59 || parts.tm_sec > 60)
        return TIME_UNKNOWN;
    parts.tm_year = stamp.year ? stamp.year - 1900 : infer_year(parts, calendar);

    int64_t ms = utc_ms(parts);
    ms -= stamp.zoned ? stamp.zone_minutes * MINUTE_MS : local_offset_ms(calendar, parts, ms);
    if (ms <= 0)
        return TIME_UNKNOWN;
    if (stamp.year)
        calendar->dated_ms = ms;
    return ms + stamp.ms;
}
