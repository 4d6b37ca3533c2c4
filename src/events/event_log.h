/* SPDX-License-Identifier: Apache-2.0 */
/* event_log: reads events from a log of JSON lines, or from an export of CloudWatch or
 * ParallelCluster, in constant memory. Any JSON object is an event. Plain text is not an error. */
#pragma once

#include <jansson.h>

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
