/* SPDX-License-Identifier: Apache-2.0 */
/* operand: what a filter compares a value with: text, a number or a regular expression. */
#pragma once

#include <jansson.h>

#include "events/cursor.h"

struct operand {
    char *text;                /* without its wildcards; NULL for a regular expression */
    bool quoted;               /* so that a string is compared as one, whatever it spells */
    bool open_start, open_end; /* it began or ended with a wildcard */
    bool numeric;
    long double number; /* wide enough for any of JSON's integers */
    struct regex *regex;
};

/* Clear *operand whatever the result. */
int operand_parse(struct operand *operand, struct cursor *cursor);
void operand_clear(struct operand *operand);

/* `value` is a string or a number. */
bool operand_equals(const struct operand *operand, const json_t *value);

/* Reads a number, or a string that is wholly one. */
bool number_of(const json_t *value, long double *out);
