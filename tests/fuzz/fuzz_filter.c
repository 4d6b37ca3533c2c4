/* SPDX-License-Identifier: Apache-2.0 */
/* Fuzzes event filters and metrics. The first line is a filter pattern, and the rest an event
 * log. */
#include "fuzz.h"

#include "events/dashboard.h"
#include "events/event_log.h"

struct pass {
    const struct filter *filter;
    struct tally tally;
};

static void take(void *context, const struct logged_event *event)
{
    struct pass *pass = context;
    assert(json_is_object(event->json));
    if (pass->filter)
        filter_matches(pass->filter, event->json);
    tally_add_event(&pass->tally, event->json, event->time_ms);
    assert(tally_periods(&pass->tally) <= TALLY_POINTS_MAX);
}

static void refuse(void *context UNUSED, const struct error *why)
{
    assert(strstr(why->text, ": skipped, because "));
}

void fuzz(struct span input)
{
    static struct metric_set metrics;
    struct error err = {""};
    int rc = metrics.count ? 0 : metric_set_load(&metrics, &fuzz_config()->settings, &err);
    assert(rc == 0);

    AUTO_FREE char *pattern = fuzz_string(span_take_field(&input, '\n'));
    AUTO(filter_free) struct filter *filter = NULL;
    rc = filter_compile(pattern, &filter, &err);
    assert(rc == 0 || span_starts(span_of(err.text), "column "));

    struct pass pass = {filter};
    tally_init(&pass.tally, &metrics);
    struct event_log log = {take, refuse, &pass};
    event_log_read(&log, fuzz_file(input), &err);
    json_auto_t *dashboard = log.events ? dashboard_json(&pass.tally) : NULL;
    assert(dashboard || !log.events);
    tally_clear(&pass.tally);
}
