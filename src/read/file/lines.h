/* SPDX-License-Identifier: Apache-2.0 */
/* lines: reads a plain or gzip file as lines of text, in constant memory. It removes what saving or
 * copying a log can add: byte-order marks, CR line ends, colour codes, no-break spaces, and the
 * runs of NUL that a crash leaves. */
#pragma once

#include "base/error.h"
#include "base/span.h"

enum {
    LINE_LENGTH_MAX = 64 * 1024, /* the rest of a longer line is dropped */
    LINE_SLACK = 16,             /* it is safe to read this many bytes past a line */
};

struct lines;

/* Takes over `fd`. Errors name the file as `title`, which is borrowed. */
struct lines *lines_open(int fd, const char *title);

/* The same, but it drops nothing: a long line comes in pieces, and a tar archive is read through as
 * text, where the NULs around each member's header end lines. */
struct lines *lines_open_whole(int fd, const char *title);

/* Returns 1 with a line, which is borrowed until the next call; an error; or 0 at the end. */
int lines_next(struct lines *lines, struct span *line, struct error *err);

/* The last line so far that was not blank, borrowed likewise. It is empty if there was none. */
struct span lines_last(const struct lines *lines);

/* Whether the line just given was the last and had no line end. */
bool lines_unterminated(const struct lines *lines);

/* Whether the last result was a piece of a long line, and more of that line follows. */
bool lines_more_follows(const struct lines *lines);

/* Whether the file began with some control bytes, but too few to refuse it. */
bool lines_seem_binary(const struct lines *lines);

/* Applies the same cleanup to a block that was read some other way. Returns its new length. */
size_t lines_normalize(char *text, size_t length);

void lines_close(struct lines **lines); /* accepts a pointer to NULL */
