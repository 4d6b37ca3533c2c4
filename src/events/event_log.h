/* SPDX-License-Identifier: Apache-2.0 */
/* event_log: reads events from a log of JSON lines, or from an export of CloudWatch or
 * ParallelCluster, in constant memory. Any JSON object is an event. Plain text is not an error. */
#pragma once

#include <jansson.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/span.h"

struct logged_event {
    const json_t *json;
    struct span text; /* as it was written */
    int64_t time_ms;  /* from the event, or else from the export; may be TIME_UNKNOWN */
};

struct event_log {
    /* The arguments of both callbacks are valid only during the call. */
    void (*on_event)(void *context, const struct logged_event *event);
    void (*on_bad_line)(void *context, const struct error *why); /* `why` has the file and line */
    void *context;

    uint64_t events, bad_lines, text_lines; /* over all the files read */
};

/* Reads `path`, which may be gzip or tar, or standard input for "-". */
int event_log_read(struct event_log *log, const char *path, struct error *err);

/* Reads the forms of DATE_RFC3339. A time with no zone is UTC, and a date alone is its midnight.
 * Gives TIME_UNKNOWN for anything else, and where date_ms() does. */
int64_t event_time_parse(struct span text);

/* The event's `datetime`, or TIME_UNKNOWN. */
int64_t event_time_of(const json_t *event);
