/* SPDX-License-Identifier: Apache-2.0 */
#include "base/text.h"

#include <ctype.h>
#include <locale.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>
#include <wchar.h>
#include <wctype.h>

void text_init(void)
{
    setlocale(LC_CTYPE, "C.UTF-8");
}

/* Returns the length of the first character if it is safe to print, else 0. */
static size_t printable_length(struct span text)
{
    if (*text.at >= ' ' && *text.at <= '~')
        return 1;

    wchar_t wide = 0;
    size_t length = mbrtowc(&wide, text.at, span_len(text), &(mbstate_t){0});
    bool reorders_text = (wide >= 0x202a && wide <= 0x202e) || (wide >= 0x2066 && wide <= 0x2069);
    return length <= 4 && iswprint((wint_t)wide) && !reorders_text ? length : 0;
}

void text_clean(char *out, size_t size, struct span text)
{
    static const char ellipsis[] = "...";
    size_t used = 0, cut = 0;

    while (!span_empty(text)) {
        size_t length = printable_length(text);
        size_t needed = length ? length : strlen("\\xNN");
        if (used + needed >= size) {
            text_copy(out + cut, size - cut, span_of(ellipsis));
            return;
        }
        if (length)
            memcpy(out + used, text.at, length);
        else
            text_format(out + used, size - used, "\\x%02x", (unsigned char)*text.at);
        text.at += length ? length : 1;
        used += needed;
        if (used + sizeof ellipsis <= size)
            cut = used;
    }
    out[used] = '\0';
}

void text_copy(char *out, size_t size, struct span text)
{
    size_t length = MIN(span_len(text), size - 1);
    if (length)
        memcpy(out, text.at, length);
    out[length] = '\0';
}

void text_format(char *out, size_t size, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(out, size, format, args);
    va_end(args);
}

void text_append(char *out, size_t size, const char *format, ...)
{
    size_t used = strlen(out);
    va_list args;
    va_start(args, format);
    vsnprintf(out + used, size - used, format, args);
    va_end(args);
}

void text_join_briefly(char *out, size_t size, const char *head, const char *separator,
                       const char *tail)
{
    AUTO_FREE char *whole = xasprintf("%s%s%s", head, separator, tail);
    bool fits = strlen(whole) < size;
    text_clean(out, fits ? size : size - 8, span_of(whole));
    if (!fits)
        text_append(out, size, "%08x", (unsigned)(span_hash(span_of(tail)) >> 32));
}

int text_index(const char *const *names, const char *name)
{
    for (int i = 0; names[i]; i++)
        if (strcasecmp(names[i], name) == 0)
            return i;
    return -1;
}

size_t text_distance(const char *a, const char *b)
{
    size_t row[65];
    size_t length = strnlen(b, ARRAY_LEN(row) - 1);

    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (size_t i = 0; a[i] && i < ARRAY_LEN(row) - 1; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < length; j++) {
            bool differ = tolower((unsigned char)a[i]) != tolower((unsigned char)b[j]);
            size_t replace = diagonal + differ, insert = MIN(row[j], row[j + 1]) + 1;
            diagonal = row[j + 1];
            row[j + 1] = MIN(replace, insert);
        }
    }
    return row[length];
}
