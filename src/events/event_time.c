/* SPDX-License-Identifier: Apache-2.0 */
#include "events/event_time.h"

#include "base/date_parse.h"
#include "base/json_path.h"

int64_t event_time_parse(struct span text)
{
    struct date date = {0};
    if (!date_take(&text, DATE_RFC3339, &date) || !span_empty(text))
        return TIME_UNKNOWN;
    date.has_offset |= span_empty(date.zone);
    return date_ms(&date);
}

int64_t event_time_of(const json_t *event)
{
    return event_time_parse(span_of(json_path_text(event, "datetime")));
}
