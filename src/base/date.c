/* SPDX-License-Identifier: Apache-2.0 */
#include "base/date.h"

#include <strings.h>
#include <sys/param.h>
#include <time.h>

#include "base/mem.h"

enum {
    ZONE_NAME_MAX = 5,
    MONTH_BYTES_MAX = 24,
};

/* Minutes east of UTC, from the IANA time zone database, 2025b. It gives CST, CDT, IST and PST
 * several meanings each, so they are left out. */
static const struct {
    const char *name;
    int minutes;
} zones[] = {
    {"Z", 0},       {"UTC", 0},     {"GMT", 0},    {"WET", 0},    {"WEST", 60},  {"BST", 60},
    {"CET", 60},    {"CEST", 120},  {"MET", 60},   {"MEST", 120}, {"EET", 120},  {"EEST", 180},
    {"MSK", 180},   {"WAT", 60},    {"CAT", 120},  {"SAST", 120}, {"EAT", 180},  {"IDT", 180},
    {"PKT", 300},   {"WIB", 420},   {"WITA", 480}, {"WIT", 540},  {"HKT", 480},  {"JST", 540},
    {"KST", 540},   {"ChST", 600},  {"AWST", 480}, {"ACST", 570}, {"ACDT", 630}, {"AEST", 600},
    {"AEDT", 660},  {"NZST", 720},  {"NZDT", 780}, {"NST", -210}, {"NDT", -150}, {"AST", -240},
    {"ADT", -180},  {"EST", -300},  {"EDT", -240}, {"MST", -420}, {"MDT", -360}, {"PDT", -420},
    {"AKST", -540}, {"AKDT", -480}, {"HST", -600}, {"HDT", -540}, {"SST", -660},
};

/* Compares the zone's name, in any letter case. */
static bool zone_is(const struct date *date, const char *name)
{
    return strlen(name) == span_len(date->zone) &&
           strncasecmp(name, date->zone.at, strlen(name)) == 0;
}

static int days_in_month(const struct date *date)
{
    static const int days[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    bool is_leap = date->year % 4 == 0 && (date->year % 100 != 0 || date->year % 400 == 0);
    if (date->month < 1 || date->month > 12)
        return 0;
    return days[date->month - 1] + (date->month == 2 && is_leap);
}

/* Second 60, a leap second, is read as 59, so that the day does not change. */
static time_t as_if_utc(const struct date *date)
{
    return timegm(&(struct tm){.tm_year = date->year - 1900,
                               .tm_mon = date->month - 1,
                               .tm_mday = date->day,
                               .tm_hour = date->hour,
                               .tm_min = date->minute,
                               .tm_sec = MIN(date->second, 59)});
}

/* Unlike mktime(), localtime_r() does not check the zone file on each call. */
static struct tm local_parts(time_t at)
{
    struct tm parts = {0};
    localtime_r(&at, &parts);
    return parts;
}

/* `written` is the date as if it were UTC. */
static bool find_offset(const struct date *date, time_t written, time_t *out_s)
{
    if (date->has_offset) {
        *out_s = (time_t)(date->west ? -60 : 60) * (date->offset_hours * 60 + date->offset_minutes);
        return date->offset_hours < 24 && date->offset_minutes < 60;
    }
    struct tm local = local_parts(written);
    if (local.tm_gmtoff)
        local = local_parts(written - local.tm_gmtoff);
    *out_s = local.tm_gmtoff;
    if (span_empty(date->zone) || (local.tm_zone && zone_is(date, local.tm_zone)))
        return true;

    for (size_t i = 0; i < ARRAY_LEN(zones); i++) {
        if (zone_is(date, zones[i].name)) {
            *out_s = (time_t)zones[i].minutes * 60;
            return true;
        }
    }
    return false;
}

bool date_zone_is_known(const struct date *date)
{
    return date->has_offset || find_offset(date, as_if_utc(date), &(time_t){0});
}

int64_t date_ms(const struct date *date)
{
    time_t written = as_if_utc(date), offset_s = 0;
    if (date->day < 1 || date->day > days_in_month(date) || date->hour > 23 || date->minute > 59 ||
        date->second > 60 || !find_offset(date, written, &offset_s))
        return TIME_UNKNOWN;
    int64_t ms = (written - offset_s) * SECOND_MS;
    return ms > 0 ? ms + date->ms : TIME_UNKNOWN;
}

int64_t date_rough_ms(struct date date)
{
    if (date.day > days_in_month(&date) || date.hour > 23) {
        date.day = MIN(date.day, days_in_month(&date));
        date.hour = 23;
        date.minute = date.second = 59;
    }
    date.minute = MIN(date.minute, 59);
    date.second = MIN(date.second, 59);
    if (!find_offset(&date, as_if_utc(&date), &(time_t){0})) {
        date.has_offset = true;
        date.offset_hours = date.offset_minutes = 0;
    }
    return date_ms(&date);
}

/* The parts of a date. These are inline where a scan runs them on every line. */

/* Takes from `least` to `most` digits, and returns how many; or 0. */
static inline size_t take_digits(struct span *text, size_t least, size_t most, int *out)
{
    size_t count = 0;
    int value = 0;
    for (; count < most && is_digit(span_peek(*text, count)); count++)
        value = value * 10 + text->at[count] - '0';
    if (count < least)
        return 0;
    text->at += count;
    *out = value;
    return count;
}

static inline bool take_one_of(struct span *text, const char *marks)
{
    for (; *marks; marks++) {
        if (span_peek(*text, 0) == *marks) {
            text->at++;
            return true;
        }
    }
    return false;
}

static void skip_any(struct span *text, const char *marks)
{
    while (take_one_of(text, marks))
        continue;
}

static size_t count_letters(struct span text)
{
    size_t length = 0;
    while (is_letter(span_peek(text, length)))
        length++;
    return length;
}

/* Takes a word of the list, or at least its first three letters. Returns its index, or -1. */
static int take_word(struct span *text, const char *const *words)
{
    size_t length = count_letters(*text);
    for (int i = 0; length && words[i]; i++) {
        if ((*text->at | 0x20) == words[i][0] && /* which is faster than the call */
            strncasecmp(words[i], text->at, length) == 0 && (length >= 3 || !words[i][length])) {
            text->at += length;
            return i;
        }
    }
    return -1;
}

static bool take_english_month(struct span *text, struct date *date)
{
    static const char *const months[] = {"january",  "february", "march",  "april",     "may",
                                         "june",     "july",     "august", "september", "october",
                                         "november", "december", NULL};
    date->month = take_word(text, months) + 1;
    return date->month != 0;
}

static inline bool take_iso_day(struct span *text, const char *separators, struct date *date)
{
    return take_digits(text, 4, 4, &date->year) && take_one_of(text, separators) &&
           take_digits(text, 2, 2, &date->month) && take_one_of(text, separators) &&
           take_digits(text, 2, 2, &date->day);
}

/* Takes "09:30", "09:30:00" or "09:30:00.25". If `is_loose`, also "9:30" and "093000". */
static inline bool take_time(struct span *text, bool is_loose, struct date *date)
{
    size_t digits = take_digits(text, is_loose ? 1 : 2, 2, &date->hour);
    if (!digits || !(span_take(text, ":") || (is_loose && digits == 2)) ||
        !take_digits(text, 2, 2, &date->minute))
        return false;
    if ((span_take(text, ":") || (is_loose && is_digit(span_peek(*text, 0)))) &&
        !take_digits(text, 2, 2, &date->second))
        return false;
    if (is_digit(span_peek(*text, 1)) && take_one_of(text, ".,"))
        for (int worth = 100; is_digit(span_peek(*text, 0)); worth /= 10)
            date->ms += worth * (*text->at++ - '0');
    return true;
}

/* Takes "+09", "-0330" or "+05:30". */
static bool take_offset(struct span *text, struct date *date)
{
    struct span rest = *text;
    if (!take_one_of(&rest, "+-") || !take_digits(&rest, 1, 2, &date->offset_hours))
        return false;
    date->has_offset = true;
    date->west = *text->at == '-';
    *text = rest;
    span_take(&rest, ":");
    if (take_digits(&rest, 2, 2, &date->offset_minutes))
        *text = rest;
    return true;
}

static bool take_zone_name(struct span *text, struct date *date)
{
    size_t length = count_letters(*text);
    if (!length || length > ZONE_NAME_MAX)
        return false;
    date->zone = span_head(*text, length);
    text->at += length;
    return true;
}

/* Takes an offset, a zone's name (known or not), or both, as in "UTC+9" and "+0900 JST". */
static bool take_zone(struct span *text, struct date *date)
{
    if (take_offset(text, date)) {
        struct span rest = *text;
        if (span_take(&rest, " ") && take_zone_name(&rest, date))
            *text = rest;
        return true;
    }
    if (!take_zone_name(text, date))
        return false;
    if (zone_is(date, "UTC") || zone_is(date, "GMT"))
        take_offset(text, date);
    return true;
}

/* DATE_RFC3339 */

static bool take_rfc3339(struct span *text, struct date *date)
{
    if (!take_iso_day(text, "-", date))
        return false;
    if (span_empty(*text))
        return true;
    if (!take_one_of(text, "Tt ") || !take_time(text, false, date))
        return false;
    span_take(text, " ");
    return span_empty(*text) || take_zone(text, date);
}

/* DATE_LOG */

/* The word after a time may be a zone or a host; `text` is what follows that word. It is a zone if
 * the timestamp ends there, or if a year comes next, or if a host and a tag do. */
static bool follows_zone(struct span text)
{
    if (span_empty(text) || span_starts(text, "]"))
        return true;
    if (!span_take(&text, " "))
        return false;
    struct span host = span_take_field(&text, ' '), tag = span_take_field(&text, ' '), year = host;
    if (take_digits(&year, 4, 4, &(int){0}) && (span_empty(year) || *year.at == ']'))
        return true;
    return !span_empty(host) && host.end[-1] != ':' && !span_starts(host, "kern.") &&
           !span_starts(host, "[") && !span_empty(tag) && tag.end[-1] == ':';
}

/* Takes " JST" or " +09". Unless `is_expected`, such a word may also be a host's name. */
static void take_spaced_zone(struct span *text, bool is_expected, struct date *date)
{
    struct span rest = *text;
    char first = span_peek(rest, 1);
    if (!((first >= 'A' && first <= 'Z') || first == '+' || first == '-') || !span_take(&rest, " "))
        return;
    struct date zoned = *date;
    if (!take_offset(&rest, &zoned) && !take_zone(&rest, &zoned))
        return;
    bool ends_word = span_empty(rest) || *rest.at == ' ' || *rest.at == ']';
    bool is_sure =
        zoned.has_offset || is_expected || (span_equals(zoned.zone, "UTC") && date->month);
    if (ends_word && (is_sure || follows_zone(rest))) {
        *date = zoned;
        *text = rest;
    }
}

/* journalctl -o short-full, which begins with the day of the week, always ends with a zone. */
static bool take_log_iso(struct span *text, bool after_weekday, struct date *date)
{
    struct span rest = *text;
    *date = (struct date){0};
    if (!take_iso_day(&rest, "-/", date) || !take_one_of(&rest, "T ") ||
        !take_time(&rest, false, date))
        return false;
    date->has_offset = span_take(&rest, "Z");
    if (!date->has_offset && !take_offset(&rest, date))
        take_spaced_zone(&rest, after_weekday, date);
    *text = rest;
    return true;
}

/* The name of a month or a weekday, in any language. It may begin with a number, as "9月" does. */
static bool take_local_name(struct span *text, struct span *out)
{
    struct span rest = span_head(*text, MONTH_BYTES_MAX);
    while (is_digit(span_peek(rest, 0)))
        rest.at++;
    const char *letters = rest.at;
    while (!span_empty(rest) && (is_letter(*rest.at) || (*rest.at & 0x80)))
        rest.at++;
    if (rest.at == letters)
        return false;

    *out = (struct span){text->at, rest.at};
    span_take(&rest, ".");
    text->at = rest.at;
    return true;
}

static bool take_log_named(struct span *text, struct date *date, struct span *out_month)
{
    struct span rest = *text, month;
    *date = (struct date){0};
    if (!take_local_name(&rest, &month))
        return false;
    span_skip_blanks(&rest);
    if (!take_digits(&rest, 1, 2, &date->day) || !span_take(&rest, " "))
        return false;
    if (take_digits(&rest, 4, 4, &date->year))
        span_skip_blanks(&rest);
    if (!take_time(&rest, false, date))
        return false;
    take_spaced_zone(&rest, false, date);
    *out_month = month;
    *text = rest;
    return true;
}

/* Sets *out_month if the month is given by name. */
static bool take_log(struct span *text, struct date *date, struct span *out_month)
{
    if (take_log_iso(text, false, date) || take_log_named(text, date, out_month))
        return true;

    struct span weekday;
    if (!take_local_name(text, &weekday) || !span_take(text, " "))
        return false;
    span_skip_blanks(text);
    if (take_log_iso(text, true, date))
        return true;
    if (!take_log_named(text, date, out_month))
        return false;
    struct span year = *text; /* dmesg -T and date(1) end with it */
    if (span_take(&year, " ") && take_digits(&year, 4, 4, &date->year)) {
        *text = year;
        take_spaced_zone(text, false, date);
    }
    return true;
}

/* DATE_TABLE */

static bool take_table_year(struct span *text, struct date *date)
{
    skip_any(text, "-/., ");
    size_t digits = take_digits(text, 2, 4, &date->year);
    date->year += digits == 2 ? 2000 : 0;
    return (digits == 2 || digits == 4) && !span_starts(*text, ":");
}

static bool take_table_day(struct span *text, struct date *date)
{
    static const char *const weekdays[] = {"monday", "tuesday",  "wednesday", "thursday",
                                           "friday", "saturday", "sunday",    NULL};
    take_word(text, weekdays);
    skip_any(text, ", ");
    if (take_english_month(text, date)) {
        skip_any(text, "-. ");
        return take_digits(text, 1, 2, &date->day) && take_table_year(text, date);
    }

    int first = 0;
    size_t digits = take_digits(text, 1, 4, &first);
    bool dotted = span_starts(*text, "."); /* nobody writes those month first */
    skip_any(text, "-/. ");
    bool named = take_english_month(text, date);
    if (!digits || (!named && !take_digits(text, 1, 2, &date->month)))
        return false;
    if (digits == 4) {
        date->year = first;
        skip_any(text, "-/. ");
        return take_digits(text, 1, 2, &date->day) != 0;
    }
    date->day = first;
    date->may_swap = !named && !dotted;
    /* "26-03-14" is refused, because it may also begin with its year. */
    return (named || span_peek(*text, 0) != '-' || is_digit(span_peek(*text, 3))) &&
           take_table_year(text, date);
}

static bool take_table(struct span *text, struct date *date)
{
    static const char *const halves[] = {"am", "pm", NULL};
    if (!take_table_day(text, date))
        return false;
    skip_any(text, "Tt_, ");
    if (!take_time(text, true, date))
        return false;

    span_take(text, "\xe2\x80\xaf"); /* the narrow space that newer locales put before AM */
    span_skip_blanks(text);
    int half = take_word(text, halves);
    if (half == 0 && date->hour > 12)
        return false;
    if (half >= 0 && date->hour <= 12)
        date->hour = date->hour % 12 + 12 * half;
    span_skip_blanks(text);
    return span_empty(*text) || take_zone(text, date);
}

bool date_take(struct span *text, enum date_forms forms, struct date *out)
{
    struct span rest = *text, month = {0};
    struct date date = {0};
    bool found = forms == DATE_LOG     ? take_log(&rest, &date, &month)
                 : forms == DATE_TABLE ? take_table(&rest, &date)
                                       : take_rfc3339(&rest, &date);
    if (!found)
        return false;
    *text = rest;
    if (out && span_len(month) == 3)
        take_english_month(&month, &date);
    if (out)
        *out = date;
    return true;
}
