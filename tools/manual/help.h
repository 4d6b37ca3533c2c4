/* SPDX-License-Identifier: Apache-2.0 */
/* help: parses what a program prints for --help. That text comes from its tables of commands and
 * options, so the man pages and completions always match the program. */
#pragma once

#include "base/span.h"

enum help_kind {
    HELP_BLANK,
    HELP_USAGE,   /* "Usage: sickbay scan [OPTION...] FILE..." */
    HELP_OPTION,  /* "  --for TIME   for this long" */
    HELP_WORD,    /* "  lint FILE    check a file": a command, or a command's first operand */
    HELP_EXAMPLE, /* any other indented line */
    HELP_PROSE,
};

struct help_line {
    enum help_kind kind;
    struct span name, operands; /* of a usage, an option or a word */
    struct span text;           /* the rest */
};

/* Runs `program [command] --help`, and exits if that fails. The caller owns the result. */
char *help_read(const char *program, struct span command);

/* Takes the next line, or returns false. */
bool help_next(struct span *help, struct help_line *out);

static inline bool help_names_a_file(struct span operands)
{
    return span_find(operands, "FILE") || span_find(operands, "SOURCE");
}
