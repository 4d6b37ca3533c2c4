/* SPDX-License-Identifier: Apache-2.0 */
#include "dcgm/counters_file.h"

static struct span first_line(struct span text)
{
    struct span line = span_take_field(&text, '\n');
    if (!span_empty(line) && line.end[-1] == '\r')
        line.end--;
    return line;
}

static void skip_line(struct counters_reader *reader)
{
    span_take_field(&reader->rest, '\n');
    reader->line++;
}

/* The exporter trims spaces, but not tabs. */
static struct span trim_spaces(struct span text)
{
    while (span_take(&text, " "))
        continue;
    while (!span_empty(text) && text.end[-1] == ' ')
        text.end--;
    return text;
}

static bool at_cell_end(struct span rest)
{
    return span_starts(rest, ",") || span_empty(first_line(span_head(rest, 2)));
}

static enum quote_fault take_bare(struct counters_reader *reader, struct span *cell)
{
    struct span *rest = &reader->rest;
    cell->at = rest->at;
    while (!at_cell_end(*rest))
        rest->at++;
    cell->end = rest->at;
    return span_find(*cell, "\"") ? QUOTE_BARE : QUOTES_OK;
}

/* Call this after the opening quote. */
static enum quote_fault take_quoted(struct counters_reader *reader, struct span *cell)
{
    struct span *rest = &reader->rest;
    *cell = *rest;
    while (!span_empty(*rest)) {
        if (span_take(rest, "\"\""))
            continue;
        cell->end = rest->at;
        if (span_take(rest, "\""))
            return at_cell_end(*rest) ? QUOTES_OK : QUOTE_STRAY;
        reader->line += *rest->at++ == '\n';
    }
    return QUOTE_UNCLOSED;
}

bool counters_file_next(struct counters_reader *reader, struct counter_record *out)
{
    struct span *rest = &reader->rest;
    while (!span_empty(*rest) && (span_starts(*rest, "#") || span_empty(first_line(*rest))))
        skip_line(reader);
    if (span_empty(*rest))
        return false;

    *out = (struct counter_record){reader->line, first_line(*rest)};
    do {
        struct span cell;
        out->fault = span_take(rest, "\"") ? take_quoted(reader, &cell) : take_bare(reader, &cell);
        if (out->cell_count < COUNTER_CELLS)
            out->cells[out->cell_count] = trim_spaces(cell);
        out->cell_count++;
    } while (!out->fault && span_take(rest, ","));
    skip_line(reader);
    return true;
}
