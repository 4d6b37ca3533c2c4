/* SPDX-License-Identifier: Apache-2.0 */
/* pages: the agent's read-only HTTP routes. Each page is made once for all who ask for it, until
 * the node's state moves on. */
#pragma once

#include "agent/agent.h"
#include "net/server.h"
#include "show/report.h"

struct page_copy {
    char *text;
    uint64_t version;
};

/* Set `agent`, and zero the rest. */
struct pages {
    struct agent *agent;
    struct server *server;
    struct page_copy reports[FORMAT_COUNT], public_reports[FORMAT_COUNT], metrics;
};

int pages_listen(struct pages *pages, struct error *err);
void pages_clear(struct pages *pages);

/* Lent until the next call. */
const char *pages_report(struct pages *pages, enum report_format format, bool privileged);
