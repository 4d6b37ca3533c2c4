/* SPDX-License-Identifier: Apache-2.0 */
#include "base/mem.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void auto_free(void *pointer_to_pointer)
{
    free(*(void **)pointer_to_pointer);
}

void auto_close(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}

void *xcheck(void *allocated)
{
    if (!allocated) {
        fputs("sickbay: out of memory\n", stderr);
        abort();
    }
    return allocated;
}

void *xcalloc(size_t count, size_t size)
{
    return xcheck(calloc(count ? count : 1, size));
}

char *xstrdup(const char *text)
{
    return xcheck(strdup(text));
}

char *xasprintf(const char *format, ...)
{
    char *text = NULL;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    return xcheck(length < 0 ? NULL : text);
}

void *xgrow(void *array, size_t count, size_t size)
{
    /* The capacity is never stored: an array is full when its count is a power of two. */
    if (count & (count - 1))
        return array;
    return xcheck(reallocarray(array, count ? 2 * count : 1, size));
}
