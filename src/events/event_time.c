/* SPDX-License-Identifier: Apache-2.0 */
#include "events/event_time.h"

#include "base/date.h"
#include "base/json_path.h"

static bool take_time_and_zone(struct span *text, struct date *date)
{
    if (!(span_take(text, "T") || span_take(text, "t") || span_take(text, " ")) ||
        !date_take_time(text, date))
        return false;
    span_take(text, " ");
    return span_empty(*text) || date_take_zone(text, date);
}

int64_t event_time_parse(struct span text)
{
    struct date date = {0};
    if (!date_take_digits(&text, 4, &date.year) || !span_take(&text, "-") ||
        !date_take_digits(&text, 2, &date.month) || !span_take(&text, "-") ||
        !date_take_digits(&text, 2, &date.day) ||
        !(span_empty(text) || take_time_and_zone(&text, &date)) || !span_empty(text))
        return TIME_UNKNOWN;
    date.has_offset |= span_empty(date.zone);
    return date_ms(&date);
}

int64_t event_time_of(const json_t *event)
{
    return event_time_parse(span_of(json_path_text(event, "datetime")));
}
