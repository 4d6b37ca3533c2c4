/* SPDX-License-Identifier: Apache-2.0 */
/* cell_parse: reads the numbers and times in the cells of a table. */
#pragma once

#include "base/error.h"
#include "base/span.h"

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
