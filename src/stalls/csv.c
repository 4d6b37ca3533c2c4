/* SPDX-License-Identifier: Apache-2.0 */
#include "stalls/csv.h"

#include <ctype.h>
#include <errno.h>

#include "base/file.h"
#include "base/text.h"
#include "read/file/lines.h"

#define BYTES_MAX (UINT64_C(2) << 30)
#define SEPARATORS ",;\t|"
#define ABSENT SIZE_MAX

enum {
    ROW_LINES_MAX = 100,
    TITLE_LINES_MAX = 100,
    NAME_SIZE = 32,
};

struct layout {
    char separator; /* 0 until it is found in a header or a row */
    size_t width;   /* the number of cells in the header, or 0 */
    size_t places[CSV_COLUMNS_MAX];
    struct span names[CSV_COLUMNS_MAX];
};

struct csv {
    const struct csv_table *table;
    struct lines *lines;
    struct layout layout;
    size_t lines_read, line; /* `line` is where the current row began */
    uint64_t bytes_read;

    size_t titles;        /* title lines since the last header or row */
    size_t deferred_line; /* a title line that is an error unless a header follows; or 0 */
    struct error deferred;

    size_t length, count;
    bool quote_open;
    char text[LINE_LENGTH_MAX], unquoted[LINE_LENGTH_MAX];
    struct span cells[CSV_CELLS_MAX + 1];
};

/* Copies up to the closing quote, and returns whether there was one. */
static bool take_quoted(struct span *rest, char **out)
{
    while (!span_empty(*rest)) {
        if (span_take(rest, "\"") && span_peek(*rest, 0) != '"')
            return true;
        *(*out)++ = *rest->at++;
    }
    return false;
}

static void split(struct csv *csv, char separator)
{
    struct span rest = {csv->text, csv->text + csv->length};
    char *out = csv->unquoted;
    csv->count = 0;
    csv->quote_open = false;

    while (!span_empty(rest) && csv->count < ARRAY_LEN(csv->cells)) {
        struct span cell;
        while (span_take(&rest, " "))
            continue;
        if (span_take(&rest, "\"")) {
            cell.at = out;
            csv->quote_open = !take_quoted(&rest, &out);
            struct span after = span_trim(span_take_field(&rest, separator));
            cell.end = out = mempcpy(out, after.at, span_len(after));
        } else {
            cell = span_trim(span_take_field(&rest, separator));
        }
        if (span_starts(cell, "'") && csv_cell_needs_guard(cell))
            cell.at++;
        csv->cells[csv->count++] = cell;
    }
}

static size_t count_filled(const struct csv *csv, size_t from)
{
    size_t filled = 0;
    for (size_t i = from; i < csv->count; i++)
        filled += !span_empty(span_trim(csv->cells[i]));
    return filled;
}

static struct span cell_at(const struct csv *csv, size_t place)
{
    return place < csv->count ? csv->cells[place] : span_of("");
}

static bool has_digit(struct span text)
{
    while (!span_empty(text) && !is_digit(*text.at))
        text.at++;
    return !span_empty(text);
}

/* Keeps the letters and digits, in lower case, before any "(", as in "Start (UTC)". */
static void reduce_name(char out[NAME_SIZE], struct span name)
{
    size_t length = 0;
    for (; !span_empty(name) && *name.at != '(' && length < NAME_SIZE - 1; name.at++)
        if (is_letter(*name.at) || is_digit(*name.at))
            out[length++] = (char)tolower((unsigned char)*name.at);
    out[length] = '\0';
}

static struct span column_name(const struct csv *csv, size_t column)
{
    struct span names = span_of(csv->table->columns[column]);
    return span_take_field(&names, '|');
}

/* Returns the index of the first cell, starting at `from`, that is called `name`; or ABSENT. */
static size_t find_name(const struct csv *csv, struct span name, size_t from)
{
    char wanted[NAME_SIZE], found[NAME_SIZE];
    reduce_name(wanted, name);
    for (size_t i = from; i < csv->count; i++) {
        reduce_name(found, csv->cells[i]);
        if (strcmp(wanted, found) == 0)
            return i;
    }
    return ABSENT;
}

static void defer_error(struct csv *csv, const char *problem)
{
    if (csv->deferred_line)
        return;
    csv->deferred_line = csv->line;
    error_write(&csv->deferred, "\"%.*s\" %s; a table needs the columns ",
                SPAN_ARGS(span_head((struct span){csv->text, csv->text + csv->length}, 120)),
                problem);
    for (size_t i = 0; i < csv->table->required; i++)
        text_append(csv->deferred.text, sizeof csv->deferred.text, "%s%.*s", i ? "," : "",
                    SPAN_ARGS(column_name(csv, i)));
}

/* Returns 1 if the cells are a header, which then sets the layout. */
static int try_header(struct csv *csv, char separator, struct error *err)
{
    struct layout layout = {separator, csv->count};
    struct span twice = {0}, missing = {0};
    size_t known = 0;

    for (size_t i = 0; i < csv->table->count; i++) {
        struct span names = span_of(csv->table->columns[i]), name;
        do {
            name = span_take_field(&names, '|');
            layout.places[i] = find_name(csv, name, 0);
        } while (layout.places[i] == ABSENT && !span_empty(names));

        layout.names[i] = name;
        known += layout.places[i] != ABSENT;
        if (layout.places[i] == ABSENT && i < csv->table->required && !missing.at)
            missing = column_name(csv, i);
        if (layout.places[i] != ABSENT && find_name(csv, name, layout.places[i] + 1) != ABSENT)
            twice = name;
    }
    if (missing.at) {
        AUTO_FREE char *problem = xasprintf("has no column called %.*s", SPAN_ARGS(missing));
        if (known > 1)
            defer_error(csv, problem);
        return 0;
    }
    if (twice.at)
        return error_set(err, -EINVAL, "two columns are called %.*s; rename one", SPAN_ARGS(twice));
    csv->layout = layout;
    csv->titles = csv->deferred_line = 0;
    return 1;
}

static int report_deferred(struct csv *csv, struct error *err)
{
    csv->line = csv->deferred_line;
    *err = csv->deferred;
    return -EINVAL;
}

/* Adds a line to the row's text. Returns 0 at the end of the file. */
static int read_line(struct csv *csv, struct error *err)
{
    struct span line;
    int rc = lines_next(csv->lines, &line, err);
    if (lines_seem_binary(csv->lines))
        return error_set(err, -EINVAL, "this is not text; save it as CSV in UTF-8");
    if (rc < 0)
        csv->line = 0; /* the error is about the whole file */
    if (rc <= 0)
        return rc;

    csv->bytes_read += span_len(line);
    if (++csv->lines_read > CSV_LINES_MAX || csv->bytes_read > BYTES_MAX)
        return error_set(err, -EFBIG, "the file is past the limit of %d lines or 2 GiB",
                         CSV_LINES_MAX);
    if (csv->length + span_len(line) + 1 >= sizeof csv->text)
        return error_set(err, -EFBIG, "the row is past the limit of %d KiB",
                         LINE_LENGTH_MAX / 1024);
    while (!span_empty(line) && line.end[-1] == '\r')
        line.end--;
    if (csv->length)
        csv->text[csv->length++] = ' ';
    memcpy(csv->text + csv->length, line.at, span_len(line));
    csv->length += span_len(line);
    return 1;
}

/* Splits the row into cells. Reads more lines while a quote is still open. */
static int split_whole(struct csv *csv, char separator, struct error *err)
{
    for (split(csv, separator); csv->quote_open; split(csv, separator)) {
        int rc = csv->lines_read - csv->line < ROW_LINES_MAX ? read_line(csv, err) : 0;
        if (rc < 0)
            return rc;
        if (rc == 0)
            return error_set(err, -EINVAL, "a quote is never closed; close it or remove it");
    }
    if (csv->count > CSV_CELLS_MAX && count_filled(csv, 0))
        return error_set(err, -EFBIG, "the row is past the limit of %d cells", CSV_CELLS_MAX);
    return 0;
}

static bool is_total(struct span cell)
{
    static const char *const words[] = {"total", "total:", "totals", "grand total", "sum", NULL};
    char word[NAME_SIZE];
    text_copy(word, sizeof word, cell);
    return text_index(words, word) >= 0;
}

static int emit_row(struct csv *csv, void *context, struct error *err)
{
    if (csv->deferred_line)
        return report_deferred(csv, err);
    if (csv->layout.width && count_filled(csv, csv->layout.width))
        return error_set(err, -EINVAL,
                         "the row has %zu cells and the header %zu; put quotes around any value "
                         "that has a '%c'",
                         csv->count, csv->layout.width, csv->layout.separator);

    struct csv_row row = {csv->line, .points_may_group = csv->layout.separator == ';'};
    memcpy(row.names, csv->layout.names, sizeof row.names);
    for (size_t i = 0; i < csv->table->count; i++)
        row.cells[i] = cell_at(csv, csv->layout.places[i]);
    csv->titles = 0;
    return is_total(row.cells[0]) ? 0 : csv->table->take(context, &row, err);
}

static int split_and_emit(struct csv *csv, void *context, struct error *err)
{
    int rc = split_whole(csv, csv->layout.separator, err);
    return rc < 0 ? rc : emit_row(csv, context, err);
}

/* Starts a table with no header, if this line is a valid row with one of the separators. */
static bool try_first_row(struct csv *csv, size_t *out_filled)
{
    for (const char *separator = SEPARATORS; *separator; separator++) {
        split(csv, *separator);
        size_t filled = count_filled(csv, 0);
        *out_filled = filled > *out_filled ? filled : *out_filled;
        if (!has_digit(cell_at(csv, csv->table->numeric)))
            continue;
        csv->layout = (struct layout){*separator};
        for (size_t i = 0; i < csv->table->count; i++)
            csv->layout.places[i] = i;
        return true;
    }
    return false;
}

static int take_line(struct csv *csv, void *context, struct error *err)
{
    const struct layout *layout = &csv->layout;
    bool comment = csv->length && csv->text[0] == '#';
    size_t filled = 0;
    int rc;

    if (layout->separator && !comment) {
        if ((rc = split_whole(csv, layout->separator, err)) < 0)
            return rc;
        if (has_digit(cell_at(csv, layout->places[csv->table->numeric])))
            return emit_row(csv, context, err);
        if (!(filled = count_filled(csv, 0)))
            return 0;
    }
    for (const char *separator = SEPARATORS; *separator && csv->length; separator++) {
        split(csv, *separator);
        if (!count_filled(csv, 0))
            return 0;
        if ((rc = try_header(csv, *separator, err)) != 0)
            return rc;
    }
    if (comment || !csv->length)
        return 0;

    /* A row with a bad value is passed to the caller, which can give a more exact error. */
    bool lacks_one =
        filled + 1 == csv->table->required && memchr(csv->text, layout->separator, csv->length);
    if (layout->separator && (filled > 1 || lacks_one))
        return split_and_emit(csv, context, err);
    if (!layout->separator && try_first_row(csv, &filled)) {
        if (split_and_emit(csv, context, err) == 0)
            return 0;
        /* The line may be a title, such as "Stalls, cluster A, March 2026", so defer the error. */
        if (!csv->deferred_line) {
            csv->deferred_line = csv->line;
            csv->deferred = *err;
        }
        csv->layout.separator = 0;
    }
    if (layout->separator || filled >= csv->table->required || csv->titles == TITLE_LINES_MAX)
        defer_error(csv, "is neither a header nor a row");
    return ++csv->titles > TITLE_LINES_MAX ? report_deferred(csv, err) : 0;
}

static int take_lines(struct csv *csv, void *context, struct error *err)
{
    for (;;) {
        csv->length = 0;
        csv->line = csv->lines_read + 1;
        int rc = read_line(csv, err);
        if (rc == 0)
            break;
        if (rc < 0 || (rc = take_line(csv, context, err)) < 0)
            return rc;
    }
    if (csv->titles && !csv->layout.separator && !csv->deferred_line) {
        csv->line = csv->lines_read;
        return error_set(err, -EINVAL,
                         "the file ends with no header or row found; separate its columns with "
                         "commas, semicolons or tabs");
    }
    return csv->deferred_line ? report_deferred(csv, err) : 0;
}

int csv_read(const char *path, const struct csv_table *table, void *context, struct error *err)
{
    int fd = file_open(path, err);
    if (fd < 0)
        return fd;
    AUTO(lines_close) struct lines *lines = lines_open(fd, file_title(path));
    AUTO_FREE struct csv *csv = xcalloc(1, sizeof *csv);
    csv->table = table;
    csv->lines = lines;

    int rc = take_lines(csv, context, err);
    if (rc < 0 && csv->line)
        error_prefix(err, "%s, line %zu", file_title(path), csv->line);
    return rc;
}

bool csv_cell_needs_guard(struct span text)
{
    while (span_take(&text, "'"))
        continue;
    span_skip_blanks(&text);
    return !span_empty(text) && *text.at && strchr("=+-@", *text.at);
}
