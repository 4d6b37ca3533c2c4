/* SPDX-License-Identifier: Apache-2.0 */
/* mem: allocation that aborts on failure, and cleanup at the end of a scope. Because failure
 * aborts, callers bound every size that comes from outside. */
#pragma once

#include <stddef.h>

#define ARRAY_LEN(array) (sizeof(array) / sizeof((array)[0]))
#define UNUSED __attribute__((unused))
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* Calls function(&variable) when the variable leaves its scope. */
#define AUTO(function) __attribute__((cleanup(function)))
#define AUTO_FREE AUTO(auto_free)
#define AUTO_CLOSE AUTO(auto_close)

/* Returns a pointer variable's value, and sets the variable to NULL. */
#define STEAL(pointer)                          \
    ({                                          \
        __typeof__(pointer) stolen = (pointer); \
        (pointer) = NULL;                       \
        stolen;                                 \
    })

void auto_free(void *pointer_to_pointer);
void auto_close(const int *fd);

/* Returns what an allocator gave, or aborts if that is NULL. */
void *xcheck(void *allocated) __attribute__((returns_nonnull));

void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text) __attribute__((returns_nonnull));
char *xasprintf(const char *format, ...) PRINTF_LIKE(1) __attribute__((returns_nonnull));

/* Makes room for one more item in an array of `count` items that only this function has sized. */
void *xgrow(void *array, size_t count, size_t size) __attribute__((returns_nonnull));
