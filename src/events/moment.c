/* SPDX-License-Identifier: Apache-2.0 */
#include "events/moment.h"

#include <time.h>

#include "base/tree.h"

static bool take_field(struct span *text, const char *before, size_t digits, int max, int *out)
{
    uint64_t number = 0;
    if (!span_take(text, before) || span_len(*text) < digits ||
        !span_to_number(span_head(*text, digits), &number) || number > (uint64_t)max)
        return false;
    text->at += digits;
    *out = (int)number;
    return true;
}

static bool take_date(struct span *text, int64_t *ms)
{
    int year = 0, month = 0, day = 0;
    if (!take_field(text, "", 4, 9999, &year) || !take_field(text, "-", 2, 12, &month) ||
        !take_field(text, "-", 2, 31, &day))
        return false;
    struct tm parts = {.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day};
    *ms = timegm(&parts) * SECOND_MS;
    return parts.tm_mon == month - 1; /* or it has carried 30 February into March */
}

static bool take_time(struct span *text, int64_t *ms)
{
    int hour = 0, minute = 0, second = 0;
    if (!(span_take(text, "T") || span_take(text, "t") || span_take(text, " ")) ||
        !take_field(text, "", 2, 23, &hour) || !take_field(text, ":", 2, 59, &minute) ||
        (span_starts(*text, ":") && !take_field(text, ":", 2, 60, &second)))
        return false;
    *ms += hour * HOUR_MS + minute * MINUTE_MS + second * SECOND_MS;

    if (is_digit(span_peek(*text, 1)) && (span_take(text, ".") || span_take(text, ",")))
        for (int64_t worth = 100; is_digit(span_peek(*text, 0)); worth /= 10)
            *ms += (*text->at++ - '0') * worth;
    return true;
}

static bool take_zone(struct span *text, int64_t *ms)
{
    span_take(text, " ");
    if (span_empty(*text) || span_take(text, "Z") || span_take(text, "z") || span_take(text, "UTC"))
        return true;
    bool west = span_starts(*text, "-");
    int hours = 0, minutes = 0;
    if (!take_field(text, west ? "-" : "+", 2, 23, &hours) ||
        (!span_empty(*text) &&
         !take_field(text, span_starts(*text, ":") ? ":" : "", 2, 59, &minutes)))
        return false;
    *ms += (west ? 1 : -1) * (hours * HOUR_MS + minutes * MINUTE_MS);
    return true;
}

int64_t moment_parse(struct span text)
{
    int64_t ms = 0;
    if (!take_date(&text, &ms) ||
        (!span_empty(text) && !(take_time(&text, &ms) && take_zone(&text, &ms))))
        return TIME_UNKNOWN;
    return span_empty(text) && ms > 0 ? ms : TIME_UNKNOWN;
}

int64_t moment_of(const json_t *event)
{
    return moment_parse(span_of(tree_text(event, "datetime")));
}
