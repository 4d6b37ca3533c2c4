/* SPDX-License-Identifier: Apache-2.0 */
#include "base/date.h"

#include <strings.h>
#include <sys/param.h>
#include <time.h>

#include "base/mem.h"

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

bool date_zone_is(const struct date *date, const char *name)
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
    if (span_empty(date->zone) || (local.tm_zone && date_zone_is(date, local.tm_zone)))
        return true;

    for (size_t i = 0; i < ARRAY_LEN(zones); i++) {
        if (date_zone_is(date, zones[i].name)) {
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
