/* SPDX-License-Identifier: Apache-2.0 */
/* grafana: builds a dashboard with the variables "datasource" and "node", two panels to a row. */
#pragma once

#include <jansson.h>

#include "base/mem.h"

struct board {
    json_t *panels;
    json_t *targets; /* of the last panel */
    int x, y;
};

enum panel_type {
    PANEL_GRAPH,
    PANEL_TABLE, /* of the labels of what its query gives now */
};

struct board board_begin(void);
void board_row(struct board *board, const char *title);

/* `unit` is one of the field table's. */
void board_panel(struct board *board, enum panel_type type, const char *title, const char *unit,
                 const char *description);

/* Adds a query to the last panel. */
void board_query(struct board *board, const char *legend, const char *format, ...) PRINTF_LIKE(3);

/* Prints it, and releases it. */
void board_finish(struct board *board, const char *uid, const char *title);
