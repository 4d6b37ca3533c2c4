/* SPDX-License-Identifier: Apache-2.0 */
/* span: borrowed bytes that need no terminator, and the functions that parsers use on them. A
 * span_take function moves past what it matched, and does not change the span when it fails. They
 * are inline because a scan runs them on every line. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct span {
    const char *at, *end;
};

/* The arguments of a "%.*s". It evaluates the span twice. */
#define SPAN_ARGS(span) (int)span_len(span), (span).at

static inline bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static inline bool is_letter(char c)
{
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
}

static inline bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\r';
}

static inline struct span span_of(const char *text)
{
    return (struct span){text, text + strlen(text)};
}

static inline size_t span_len(struct span span)
{
    return (size_t)(span.end - span.at);
}

static inline bool span_empty(struct span span)
{
    return span.at == span.end;
}

/* Returns the byte at `offset`, or NUL past the end. */
static inline char span_peek(struct span span, size_t offset)
{
    if (offset >= span_len(span))
        return '\0';
    return span.at[offset];
}

static inline bool span_starts(struct span span, const char *prefix)
{
    size_t length = strlen(prefix);
    return span_len(span) >= length && memcmp(span.at, prefix, length) == 0;
}

/* `prefixes` ends with NULL. */
static inline bool span_starts_any(struct span span, const char *const *prefixes)
{
    while (*prefixes && !span_starts(span, *prefixes))
        prefixes++;
    return *prefixes;
}

static inline bool span_equals(struct span span, const char *text)
{
    return span_len(span) == strlen(text) && span_starts(span, text);
}

static inline const char *span_find(struct span span, const char *needle)
{
    return span_empty(span) ? NULL : memmem(span.at, span_len(span), needle, strlen(needle));
}

/* Returns 0 for no bytes. */
static inline uint64_t span_hash(struct span span)
{
    uint64_t sum = span_len(span);
    for (const char *at = span.at; at < span.end; at++)
        sum = sum * 33 + (unsigned char)*at;
    return sum * UINT64_C(0x9e3779b97f4a7c15); /* spreads small differences into the high bits */
}

/* Returns at most the first `limit` bytes. */
static inline struct span span_head(struct span span, size_t limit)
{
    return span_len(span) > limit ? (struct span){span.at, span.at + limit} : span;
}

static inline void span_skip_blanks(struct span *span)
{
    while (span->at < span->end && is_blank(*span->at))
        span->at++;
}

static inline struct span span_trim(struct span span)
{
    span_skip_blanks(&span);
    while (span.end > span.at && is_blank(span.end[-1]))
        span.end--;
    return span;
}

static inline bool span_take(struct span *span, const char *prefix)
{
    if (!span_starts(*span, prefix))
        return false;
    span->at += strlen(prefix);
    return true;
}

/* Moves to just after the first `needle`. */
static inline bool span_take_through(struct span *span, const char *needle)
{
    const char *found = span_find(*span, needle);
    if (found)
        span->at = found + strlen(needle);
    return found != NULL;
}

/* Takes the bytes before the next `separator`, or all of them, and drops the separator. */
static inline struct span span_take_field(struct span *span, char separator)
{
    const char *found = span_empty(*span) ? NULL : memchr(span->at, separator, span_len(*span));
    struct span field = {span->at, found ? found : span->end};
    span->at = found ? found + 1 : span->end;
    return field;
}

/* Takes 1 to 18 decimal digits, which always fit an int64_t. */
static inline bool span_take_number(struct span *span, uint64_t *out)
{
    const char *at = span->at;
    uint64_t value = 0;
    while (at < span->end && is_digit(*at))
        value = value * 10 + (uint64_t)(*at++ - '0');
    if (at == span->at || at - span->at > 18)
        return false;
    span->at = at;
    *out = value;
    return true;
}

/* Takes 1 to 8 hexadecimal digits, in either case. */
static inline bool span_take_hex(struct span *span, uint32_t *out)
{
    const char *at = span->at;
    uint32_t value = 0;
    for (; at < span->end && (is_digit(*at) || (is_letter(*at) && (*at | 0x20) <= 'f')); at++)
        value = value << 4 | (uint32_t)(is_digit(*at) ? *at - '0' : (*at | 0x20) - 'a' + 10);
    if (at == span->at || at - span->at > 8)
        return false;
    span->at = at;
    *out = value;
    return true;
}

/* Reads a span that is one decimal number and nothing else. */
static inline bool span_to_number(struct span span, uint64_t *out)
{
    return span_take_number(&span, out) && span_empty(span);
}
