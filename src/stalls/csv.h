/* SPDX-License-Identifier: Apache-2.0 */
/* csv: reads a table written by a person or a spreadsheet, row by row, in constant memory. It
 * detects the separator and the header, and skips titles, comments, totals and empty rows. A later
 * header resets both, so files may be joined with cat. With no header, the columns are in the
 * caller's order. A line that could be a row is never skipped without an error. */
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
    bool points_may_group;              /* locales that use semicolons write 1200 as 1.200 */
    struct span names[CSV_COLUMNS_MAX]; /* the name found for each column; empty with no header */
};

struct csv_table {
    /* Each column's name and then its other names, as "node|host". Only letters and digits are
     * compared, ignoring case, so "jobs_hit" matches "Jobs Hit". */
    const char *const *columns;
    size_t count, required; /* the required columns come first */
    size_t numeric;         /* a column that has a digit in every row, unlike a title or header */

    /* The row is borrowed. Returns 0 or an error. An error is prefixed with the file and line, and
     * stops the reading, unless the line turns out to be a title above the header. */
    int (*take)(void *context, const struct csv_row *row, struct error *err);
};

/* Reads `path`, which may be gzip, or standard input for "-". */
int csv_read(const char *path, const struct csv_table *table, void *context, struct error *err);

enum date_order {
    DAY_FIRST,
    MONTH_FIRST,
    DATE_ORDERS,
};

/* Whether a cell is empty, or one of the words for that, such as "NA". */
bool cell_is_missing(struct span cell);

/* Reads a number that is not negative: "12", "12.5", "12,5", "1,200.5" or "1.2e3". Refuses "1,200",
 * which could be either of two, and likewise "1.200" if points may group digits. Errors name the
 * cell as `name`. */
int cell_parse_number(struct span cell, const char *name, bool points_may_group, double *out,
                      struct error *err);

/* Reads a date with its time of day, or seconds or milliseconds since 1970. A time with no zone is
 * local, unless `is_utc`. There is one result for each order of day and month, as "01/02/2026
 * 10:00" has two. An impossible one is TIME_UNKNOWN. Fails if both are. */
int cell_parse_time(struct span cell, const char *name, bool is_utc, int64_t out_ms[DATE_ORDERS],
                    struct error *err);

/* Whether text needs a leading apostrophe, so that a spreadsheet does not run it as a formula. A
 * formula that already has one gets another, so that a reader can always remove exactly one. */
bool csv_cell_needs_guard(struct span text);
