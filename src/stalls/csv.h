/* SPDX-License-Identifier: Apache-2.0 */
/* csv: a table as people and spreadsheets save it, row by row, in constant memory. It finds the
 * separator and the header, and passes over titles, comments, totals and empty rows. Each later
 * header sets both afresh, so files may be joined with cat. With no header the columns are in the
 * order given. No line that could be a row is dropped in silence. */
#pragma once

#include "base/error.h"
#include "base/span.h"

enum {
    CSV_COLUMNS_MAX = 16, /* that a caller can ask for */
    CSV_CELLS_MAX = 1024, /* in a row of the file */
    CSV_LINES_MAX = 10 * 1000 * 1000,
};

struct csv_row {
    size_t line;
    struct span cells[CSV_COLUMNS_MAX]; /* in the table's order; empty where the file has none */
    bool points_may_group;              /* semicolons come from places that write 1200 as 1.200 */
    struct span names[CSV_COLUMNS_MAX]; /* the name found for each column; empty with no header */
};

struct csv_table {
    /* Each is a name and then any others it goes by, as "node|host". Only letters and
     * digits count, in either case, so "jobs_hit" matches "Jobs Hit". */
    const char *const *columns;
    size_t count, required; /* the required columns come first */
    size_t numeric;         /* a column that has a digit in every row, unlike a title or header */

    /* The row is borrowed. Returns 0, or an error, which gets the file and line put before it and
     * ends the reading unless the line proves to be a title above the header. */
    int (*take)(void *context, const struct csv_row *row, struct error *err);
};

/* Reads `path`, which may be gzip, or standard input for "-". */
int csv_read(const char *path, const struct csv_table *table, void *context, struct error *err);
