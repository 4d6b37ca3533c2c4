/* SPDX-License-Identifier: Apache-2.0 */
/* counters_file: splits dcgm-exporter's counters file into records exactly as the exporter does,
 * which is with Go's encoding/csv and "#" for comments. So it forgives nothing that the exporter
 * would not. Unlike the exporter, it goes on after a bad record. */
#pragma once

#include "base/span.h"

enum counter_cell {
    CELL_NAME,
    CELL_TYPE,
    CELL_HELP,
    COUNTER_CELLS,
};

enum quote_fault {
    QUOTES_OK,
    QUOTE_BARE,     /* in a cell that does not begin with one */
    QUOTE_STRAY,    /* in a quoted cell, and neither doubled nor its end */
    QUOTE_UNCLOSED, /* by the end of the file */
};

struct counter_record {
    size_t line;
    struct span text;                 /* of its first line */
    struct span cells[COUNTER_CELLS]; /* without the quotes and spaces around them */
    size_t cell_count;                /* may be more than are kept */
    enum quote_fault fault;
};

struct counters_reader {
    struct span rest;
    size_t line; /* the number of the first line of `rest` */
};

/* Returns false at the end. */
bool counters_file_next(struct counters_reader *reader, struct counter_record *out);
