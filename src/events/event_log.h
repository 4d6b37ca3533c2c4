/* SPDX-License-Identifier: Apache-2.0 */
/* event_log: events from a log of JSON lines, or from what CloudWatch's and ParallelCluster's tools
 * export, in constant memory. An event is any JSON object. Lines of plain text are normal. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/span.h"

struct logged_event {
    const json_t *json;
    struct span text; /* as it was written */
    int64_t time_ms;  /* its own, or else the export's; may be TIME_UNKNOWN */
};

struct event_log {
    /* Both borrow what they are given. */
    void (*on_event)(void *context, const struct logged_event *event);
    void (*on_bad_line)(void *context, const struct error *why); /* it names the file and line */
    void *context;

    uint64_t events, bad_lines, text_lines; /* over all the files read */
};

/* Reads `path`, which may be gzip or tar, or standard input for "-". */
int event_log_read(struct event_log *log, const char *path, struct error *err);
