/* SPDX-License-Identifier: Apache-2.0 */
/* text: bounded strings, names from tables, and outside text made safe to show. */
#pragma once

#include "base/mem.h"
#include "base/span.h"

/* Selects UTF-8 for text_clean(), whatever the environment says. Call it once, from main. */
void text_init(void);

/* Copies `text` as printable UTF-8: any other byte becomes \xNN, and what does not fit becomes
 * "...". Everything from outside passes through here before it reaches a terminal or JSON. */
void text_clean(char *out, size_t size, struct span text);

/* These cut what does not fit, and always terminate. */
void text_copy(char *out, size_t size, struct span text);
void text_format(char *out, size_t size, const char *format, ...) PRINTF_LIKE(3);
void text_append(char *out, size_t size, const char *format, ...) PRINTF_LIKE(3);

/* Joins the three strings. If the result does not fit, it is cut and ends with a hash of `tail`, so
 * that long names stay distinct. */
void text_join_briefly(char *out, size_t size, const char *head, const char *separator,
                       const char *tail);

/* Returns the index of `name`, in any letter case, in a list that ends with NULL; or -1. */
int text_index(const char *const *names, const char *name);

/* Counts the edits between two words, ignoring case. Only their first 64 bytes are compared. */
size_t text_distance(const char *a, const char *b);

static inline const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

/* In a function that takes `format, ...`: fills an array, and cuts what does not fit. */
#define FORMAT_INTO(buffer, format)                      \
    do {                                                 \
        va_list args;                                    \
        va_start(args, format);                          \
        vsnprintf(buffer, sizeof(buffer), format, args); \
        va_end(args);                                    \
    } while (0)
