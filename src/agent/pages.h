/* SPDX-License-Identifier: Apache-2.0 */
/* pages: the agent's read-only HTTP pages. Each page is cached until the node's state changes. */
#pragma once

#include "agent/gpu_poller.h"
#include "net/server.h"
#include "show/report.h"

struct page_copy {
    char *text;
    uint64_t version;
};

/* Set the first four fields, and zero the rest. */
struct pages {
    const struct monitor *monitor;
    const struct gpu_poller *gpu_poller;
    void (*add_figures)(void *context, double figures[FIGURE_COUNT]); /* from other modules */
    void *context;

    struct server *server;
    struct page_copy reports[FORMAT_COUNT], public_reports[FORMAT_COUNT], metrics;
};

/* Does nothing if it is listening already. */
int pages_listen(struct pages *pages, struct event_base *base, struct error *err);
void pages_clear(struct pages *pages);

/* The result is valid until the next call. */
const char *pages_report(struct pages *pages, enum report_format format, bool privileged);
