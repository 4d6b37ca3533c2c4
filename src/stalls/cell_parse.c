/* SPDX-License-Identifier: Apache-2.0 */
/* Reads the numbers and times in the cells of a table. */
#include <errno.h>
#include <stdlib.h>

#include "base/date.h"
#include "base/text.h"
#include "stalls/csv.h"

/* From 1973 to 2286. A smaller number is a count of something else, such as a spreadsheet's days.
 */
#define EPOCH_MIN_S 1e8
#define EPOCH_MAX_S 1e10
#define NUMBER_MAX 1e15

enum {
    QUOTED_MAX = 60
};

bool cell_is_missing(struct span cell)
{
    static const char *const words[] = {"",    "-",    "na",   "n/a",     "#n/a", "nan",
                                        "nat", "null", "none", "unknown", NULL};
    char word[12];
    text_copy(word, sizeof word, span_trim(cell));
    return text_index(words, word) >= 0;
}

/* Copies a number without its marks for thousands, and with a point for its decimals. */
static bool plain_number(struct span text, char *out, size_t size)
{
    const char *comma = memrchr(text.at, ',', span_len(text));
    const char *point = memrchr(text.at, '.', span_len(text));
    bool decimal_comma = comma && (point ? comma > point : comma == span_find(text, ","));
    if (span_len(text) >= size || !(is_digit(span_peek(text, 0)) || span_starts(text, ".")))
        return false;

    for (const char *at = text.at; at < text.end; at++) {
        bool grouping = *at == ' ' || *at == '\'' || *at == (decimal_comma ? '.' : ',');
        if (!grouping)
            *out++ = (char)(*at == ',' ? '.' : *at);
        else if (text.end - at < 4 || !is_digit(at[1]) || !is_digit(at[2]) || !is_digit(at[3]))
            return false;
    }
    *out = '\0';
    return true;
}

static bool to_number(struct span text, double *out)
{
    char plain[40], *end = NULL;
    if (!plain_number(text, plain, sizeof plain))
        return false;
    *out = strtod(plain, &end);
    return !*end && *out < NUMBER_MAX;
}

static bool may_be_thousands(struct span text, bool points_may_group)
{
    uint64_t before = 0, after = 0;
    return span_take_number(&text, &before) && before > 0 && before < 1000 &&
           (span_take(&text, ",") || (points_may_group && span_take(&text, "."))) &&
           span_len(text) == 3 && span_to_number(text, &after);
}

int cell_parse_number(struct span cell, const char *name, bool points_may_group, double *out,
                      struct error *err)
{
    double value = 0;
    if (may_be_thousands(span_trim(cell), points_may_group))
        return error_set(err, -EINVAL,
                         "%s \"%.*s\" could be thousands or decimals; write it as 1200 or 1.2",
                         name, SPAN_ARGS(span_trim(cell)));
    if (!to_number(span_trim(cell), &value))
        return error_set(err, -EINVAL, "%s \"%.*s\" is not a plain number; write it as 1200 or 1.2",
                         name, SPAN_ARGS(span_head(cell, QUOTED_MAX)));
    *out = value;
    return 0;
}

static int64_t ms_in_order(struct date date, int day, int month)
{
    date.day = day;
    date.month = month;
    int64_t ms = date_ms(&date);
    return ms >= (int64_t)EPOCH_MIN_S * SECOND_MS && ms < (int64_t)EPOCH_MAX_S * SECOND_MS
               ? ms
               : TIME_UNKNOWN;
}

static int64_t epoch_ms(struct span text)
{
    double value = 0;
    /* A spreadsheet's 1.77E+09 has lost the time of day. */
    if (span_find(text, "E") || span_find(text, "e") || !to_number(text, &value))
        return TIME_UNKNOWN;
    double seconds = value < EPOCH_MAX_S ? value : value / 1000;
    return seconds >= EPOCH_MIN_S && seconds < EPOCH_MAX_S ? (int64_t)(seconds * 1000)
                                                           : TIME_UNKNOWN;
}

int cell_parse_time(struct span cell, const char *name, bool is_utc, int64_t out_ms[DATE_ORDERS],
                    struct error *err)
{
    struct span rest = span_trim(cell);
    struct date date = {0};
    int64_t day_first_ms = epoch_ms(rest), month_first_ms = day_first_ms;

    if (day_first_ms == TIME_UNKNOWN && date_take(&rest, DATE_TABLE, &date) && span_empty(rest)) {
        date.has_offset |= is_utc && span_empty(date.zone);
        day_first_ms = ms_in_order(date, date.day, date.month);
        month_first_ms = date.may_swap ? ms_in_order(date, date.month, date.day) : day_first_ms;
    }
    if (day_first_ms == TIME_UNKNOWN && month_first_ms == TIME_UNKNOWN &&
        !date_zone_is_known(&date))
        return error_set(err, -EINVAL,
                         "%s \"%.*s\" is not in a zone with one known meaning; write its offset, "
                         "as in 2026-03-14T09:30:00+08:00, or set TZ to that zone",
                         name, SPAN_ARGS(span_head(cell, QUOTED_MAX)));
    if (day_first_ms == TIME_UNKNOWN && month_first_ms == TIME_UNKNOWN)
        return error_set(err, -EINVAL,
                         "%s \"%.*s\" is not a date and time; write it as 2026-03-14T09:30:00Z",
                         name, SPAN_ARGS(span_head(cell, QUOTED_MAX)));
    out_ms[DAY_FIRST] = day_first_ms;
    out_ms[MONTH_FIRST] = month_first_ms;
    return 0;
}
