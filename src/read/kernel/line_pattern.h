/* SPDX-License-Identifier: Apache-2.0 */
/* line_pattern: matches text against a pattern in which any digit matches any other digit, 16 bytes
 * at a time. The prefixes of neighbouring log lines differ only in their digits, so a prefix needs
 * to be parsed only once. */
#pragma once

#include "base/span.h"

enum {
    LINE_PATTERN_SIZE = 64
};

/* A byte matches if it is from `low` to `low` + `range`. A zeroed pattern matches anything. */
struct line_pattern {
    unsigned char low[LINE_PATTERN_SIZE], range[LINE_PATTERN_SIZE];
    size_t length;
};

/* `text` has at most LINE_PATTERN_SIZE bytes. Its first `exact` bytes must match exactly. */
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

/* Whether `text` starts with the pattern and is longer. It may read 15 bytes past the text's
 * end. */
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
