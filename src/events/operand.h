/* SPDX-License-Identifier: Apache-2.0 */
/* operand: parses and matches the right side of a filter's test: text, a number or a regex. */
#pragma once

#include <jansson.h>

#include "events/cursor.h"

struct operand {
    char *text;                /* without its wildcards; NULL for a regular expression */
    bool quoted;               /* so a string is compared as text, even if it looks like a number */
    bool open_start, open_end; /* it began or ended with a wildcard */
    bool numeric;
    long double number; /* wide enough for any of JSON's integers */
    struct regex *regex;
};

/* Call operand_clear() afterwards, also after an error. */
int operand_parse(struct operand *operand, struct cursor *cursor);
void operand_clear(struct operand *operand);

/* `value` is a string or a number. Any thread may call it. */
bool operand_equals(const struct operand *operand, const json_t *value);

/* Reads a JSON number, or a string that contains only a number. */
bool number_of(const json_t *value, long double *out);
