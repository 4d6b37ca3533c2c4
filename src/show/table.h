/* SPDX-License-Identifier: Apache-2.0 */
/* table: rows of text in columns as wide as they need to be. */
#pragma once

#include <jansson.h>
#include <stdio.h>

/* `rows` is a list of lists of printable text, the headings first. */
void show_table(FILE *out, const json_t *rows, const char *indent);
