/* SPDX-License-Identifier: Apache-2.0 */
#include "read/kernel/log_time.h"

#include <time.h>

#include "base/date.h"
#include "base/text.h"

enum {
    MONTH_BYTES_MAX = 24
};

struct stamp {
    struct date date; /* its year is 0 when the log leaves it out, and its month when it is named */
    char month_name[4];
};

/* The word after a time may be a zone or a host. `text` follows it, and shows it to be a zone if
 * the stamp ends there, or a year comes next, or a host and a tag do. */
static bool follows_zone(struct span text)
{
    if (span_empty(text) || span_starts(text, "]"))
        return true;
    if (!span_take(&text, " "))
        return false;
    struct span host = span_take_field(&text, ' '), tag = span_take_field(&text, ' ');
    if (date_take_digits(&(struct span){host.at, host.end}, 4, &(int){0}) &&
        (span_len(host) == 4 || host.at[4] == ']'))
        return true;
    return !span_empty(host) && host.end[-1] != ':' && !span_starts(host, "kern.") &&
           !span_starts(host, "[") && !span_empty(tag) && tag.end[-1] == ':';
}

/* Takes " JST" or " +09". Unless `is_expected`, such a word may as well be a host's name. */
static void take_spaced_zone(struct span *text, struct date *out, bool is_expected)
{
    struct span rest = *text;
    struct date zoned = *out;
    char first = span_peek(rest, 1);
    if (!((first >= 'A' && first <= 'Z') || first == '+' || first == '-') || !span_take(&rest, " "))
        return;
    if (!date_take_offset(&rest, &zoned) && !date_take_zone(&rest, &zoned))
        return;
    bool ends_word = span_empty(rest) || *rest.at == ' ' || *rest.at == ']';
    bool is_sure =
        zoned.has_offset || is_expected || (span_equals(zoned.zone, "UTC") && out->month);
    if (ends_word && (is_sure || follows_zone(rest))) {
        *out = zoned;
        *text = rest;
    }
}

static bool take_date_separator(struct span *text)
{
    return span_take(text, "-") || span_take(text, "/");
}

/* journalctl -o short-full, which begins with the day of the week, always ends with a zone. */
static bool take_iso(struct span *text, struct stamp *out, bool after_weekday)
{
    struct span rest = *text;
    struct date *date = &out->date;
    *out = (struct stamp){0};

    if (!date_take_digits(&rest, 4, &date->year) || !take_date_separator(&rest) ||
        !date_take_digits(&rest, 2, &date->month) || !take_date_separator(&rest) ||
        !date_take_digits(&rest, 2, &date->day) ||
        !(span_take(&rest, "T") || span_take(&rest, " ")) || !date_take_time(&rest, date))
        return false;
    date->has_offset = span_take(&rest, "Z");
    if (!date->has_offset && !date_take_offset(&rest, date))
        take_spaced_zone(&rest, date, after_weekday);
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
    struct date *date = &out->date;
    *out = (struct stamp){0};

    if (!take_month(&rest, out))
        return false;
    span_skip_blanks(&rest);
    if (!(date_take_digits(&rest, 2, &date->day) || date_take_digits(&rest, 1, &date->day)) ||
        !span_take(&rest, " "))
        return false;
    if (date_take_digits(&rest, 4, &date->year))
        span_skip_blanks(&rest);
    if (!date_take_time(&rest, date))
        return false;
    take_spaced_zone(&rest, date, false);
    *text = rest;
    return true;
}

static bool take_after_weekday(struct span *text, struct stamp *out)
{
    struct span rest = *text;
    if (!take_month(&rest, out) || !span_take(&rest, " "))
        return false;
    span_skip_blanks(&rest);

    if (!take_iso(&rest, out, true)) {
        if (!take_named(&rest, out))
            return false;
        struct span year = rest; /* dmesg -T and date(1) end with it */
        if (span_take(&year, " ") && date_take_digits(&year, 4, &out->date.year)) {
            rest = year;
            take_spaced_zone(&rest, &out->date, false);
        }
    }
    *text = rest;
    return true;
}

static bool take_any(struct span *text, struct stamp *out)
{
    return take_iso(text, out, false) || take_named(text, out) || take_after_weekday(text, out);
}

bool log_time_take(struct span *text, struct span *out)
{
    const char *start = text->at;
    struct stamp unused;
    if (!take_any(text, &unused))
        return false;
    *out = (struct span){start, text->at};
    return true;
}

bool log_time_take_seconds(struct span *text, int64_t *out_ms)
{
    struct span rest = *text;
    uint64_t seconds = 0, fraction = 0;
    if (!span_take_number(&rest, &seconds) || seconds > UINT32_MAX || !span_take(&rest, "."))
        return false;

    int ms = 0;
    date_take_digits(&(struct span){rest.at, rest.end}, 3, &ms);
    if (!span_take_number(&rest, &fraction))
        return false;
    *out_ms = (int64_t)seconds * SECOND_MS + ms;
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

/* With the month 0 if the text is no stamp, or its month is not in English. */
static struct date read_date(struct span text, const struct calendar *calendar, bool *has_year)
{
    static const char *const months[] = {"jan", "feb", "mar", "apr", "may", "jun", "jul",
                                         "aug", "sep", "oct", "nov", "dec", NULL};
    struct stamp stamp;
    if (!take_any(&text, &stamp))
        return (struct date){0};
    if (!stamp.date.month)
        stamp.date.month = text_index(months, stamp.month_name) + 1;
    *has_year = stamp.date.year != 0;
    if (!*has_year)
        stamp.date.year = infer_year(stamp.date, calendar);
    return stamp.date;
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
