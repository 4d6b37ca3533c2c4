/* SPDX-License-Identifier: Apache-2.0 */
#include "events/cursor.h"

enum {
    QUOTED_MAX = 20
};

void cursor_skip_space(struct cursor *cursor)
{
    cursor->rest.at += strspn(cursor->rest.at, " \t\r\n");
}

bool cursor_take(struct cursor *cursor, const char *token)
{
    cursor_skip_space(cursor);
    return span_take(&cursor->rest, token);
}

struct span cursor_take_word(struct cursor *cursor, const char *symbols)
{
    struct span word = {cursor->rest.at, cursor->rest.at};
    while (*word.end && (is_letter(*word.end) || is_digit(*word.end) || strchr(symbols, *word.end)))
        word.end++;
    cursor->rest.at = word.end;
    return word;
}

void cursor_error(const struct cursor *cursor, const char *at, const char *message)
{
    size_t column = 1;
    for (const char *byte = cursor->start; byte < at; byte++)
        column += (*byte & 0xc0) != 0x80;
    error_write(cursor->err, "column %zu: %s", column, message);
}

void cursor_error_expected(const struct cursor *cursor, const char *wanted)
{
    AUTO_FREE char *message = span_empty(cursor->rest)
                                  ? xasprintf("expected %s, but it ends there", wanted)
                                  : xasprintf("expected %s, not \"%.*s\"", wanted,
                                              SPAN_ARGS(span_head(cursor->rest, QUOTED_MAX)));
    cursor_error(cursor, cursor->rest.at, message);
}
