/* SPDX-License-Identifier: Apache-2.0 */
/* counters_file: splits dcgm-exporter's counters file into records, as strictly as the exporter
 * does (Go's encoding/csv, with "#" for comments). Unlike the exporter, it continues after a bad
 * record. */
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
    QUOTE_BARE,     /* a quote in a cell that does not begin with a quote */
    QUOTE_STRAY,    /* a quote inside a quoted cell that is not doubled */
    QUOTE_UNCLOSED, /* the file ends inside a quoted cell */
};

struct counter_record {
    size_t line;
    struct span text;                 /* the record's first line */
    struct span cells[COUNTER_CELLS]; /* without the quotes and spaces around them */
    size_t cell_count;                /* may be more than COUNTER_CELLS */
    enum quote_fault fault;
};

struct counters_reader {
    struct span rest;
    size_t line; /* the number of the first line of `rest` */
};

/* Returns false at the end. */
bool counters_file_next(struct counters_reader *reader, struct counter_record *out);
