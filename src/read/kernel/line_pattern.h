/* SPDX-License-Identifier: Apache-2.0 */
/* line_pattern: a run of text in which any digit may stand for another, compared 16 bytes at a
 * time. Neighbouring lines of a log have wrappers of one shape, so a wrapper need be parsed only
 * once. */
#pragma once

#include "base/span.h"

enum {
    LINE_PATTERN_SIZE = 64
};

/* A byte fits if it is at most `range` above `low`. A zeroed shape fits anything. */
struct line_pattern {
    unsigned char low[LINE_PATTERN_SIZE], range[LINE_PATTERN_SIZE];
    size_t length;
};

/* `text` is at most LINE_PATTERN_SIZE long. Its first `exact` bytes stand only for themselves. */
static inline void line_pattern_learn(struct line_pattern *pattern, struct span text, size_t exact)
{
    pattern->length = span_len(text);
    memset(pattern->range, UINT8_MAX, sizeof pattern->range);
    for (size_t i = 0; i < pattern->length; i++) {
        bool varies = i >= exact && is_digit(text.at[i]);
        pattern->low[i] = varies ? '0' : (unsigned char)text.at[i];
        pattern->range[i] = varies ? 9 : 0;
    }
}

/* Whether `text` starts with the shape and goes on. It may read 15 bytes past the end of `text`. */
static inline bool line_pattern_matches(const struct line_pattern *pattern, struct span text)
{
    typedef unsigned char bytes __attribute__((vector_size(16), aligned(1), may_alias));
    typedef uint64_t halves __attribute__((vector_size(16)));

    if (span_len(text) <= pattern->length)
        return false;
    halves mismatches = {0};
    for (size_t i = 0; i < pattern->length; i += sizeof(bytes))
        mismatches |= (halves)(*(const bytes *)&text.at[i] - *(const bytes *)&pattern->low[i] >
                               *(const bytes *)&pattern->range[i]);
    return !(mismatches[0] | mismatches[1]);
}
