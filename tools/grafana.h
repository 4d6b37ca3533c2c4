/* SPDX-License-Identifier: Apache-2.0 */
/* grafana: builds a dashboard with the variables "datasource" and "node", two panels to a row. */
#pragma once

#include <jansson.h>

#include "base/mem.h"

struct dashboard {
    json_t *panels;
    json_t *targets; /* of the last panel */
    int x, y;
};

enum panel_type {
    PANEL_GRAPH,
    PANEL_TABLE, /* shows the labels of the query's current result */
};

struct dashboard grafana_begin(void);
void grafana_row(struct dashboard *dashboard, const char *title);

/* `unit` is a unit from the field table. */
void grafana_panel(struct dashboard *dashboard, enum panel_type type, const char *title,
                   const char *unit, const char *description);

/* Adds a query to the last panel. */
void grafana_query(struct dashboard *dashboard, const char *legend, const char *format, ...)
    PRINTF_LIKE(3);

/* Prints the dashboard, and frees it. */
void grafana_finish(struct dashboard *dashboard, const char *uid, const char *title);
