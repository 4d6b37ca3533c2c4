/* SPDX-License-Identifier: Apache-2.0 */
/* cursor: tracks the parser's position in a pattern, and writes errors with the column number. */
#pragma once

#include <errno.h>

#include "base/error.h"
#include "base/span.h"

struct cursor {
    const char *start; /* the whole pattern, which ends with a NUL */
    struct span rest;
    struct error *err;
};

void cursor_skip_space(struct cursor *cursor);

/* Takes `token`, after any space. */
bool cursor_take(struct cursor *cursor, const char *token);

/* Takes letters, digits and characters in `symbols`. The result may be empty. */
struct span cursor_take_word(struct cursor *cursor, const char *symbols);

/* Writes "column 7: " and the message. Columns count characters, from 1. */
void cursor_error(const struct cursor *cursor, const char *at, const char *message);

/* Writes "expected `wanted`", with the text that comes next. */
void cursor_error_expected(const struct cursor *cursor, const char *wanted);

#define cursor_fail(cursor, at, message) (cursor_error(cursor, at, message), -EINVAL)
#define cursor_expected(cursor, wanted) (cursor_error_expected(cursor, wanted), -EINVAL)
