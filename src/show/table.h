/* SPDX-License-Identifier: Apache-2.0 */
/* table: prints rows of text in columns that fit their contents. */
#pragma once

#include <jansson.h>
#include <stdio.h>

/* `rows` is a list of lists of printable text, the headings first. */
void show_table(FILE *out, const json_t *rows, const char *indent);
