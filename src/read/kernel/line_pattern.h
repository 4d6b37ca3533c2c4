/* SPDX-License-Identifier: Apache-2.0 */
/* line_pattern: a run of text in which any digit may stand for another, compared 16 bytes at a time.
 * Neighbouring lines of a log have wrappers of one shape, so a wrapper need be parsed only once. */
#pragma once

#include "base/span.h"

enum {
    SHAPE_SIZE = 64
};

/* A byte fits if it is at most `range` above `low`. A zeroed shape fits anything. */
struct shape {
    unsigned char low[SHAPE_SIZE], range[SHAPE_SIZE];
    size_t length;
};

/* `text` is at most SHAPE_SIZE long. Its first `exact` bytes stand only for themselves. */
static inline void shape_learn(struct shape *shape, struct span text, size_t exact)
{
    shape->length = span_len(text);
    memset(shape->range, UINT8_MAX, sizeof shape->range);
    for (size_t i = 0; i < shape->length; i++) {
        bool varies = i >= exact && is_digit(text.at[i]);
        shape->low[i] = varies ? '0' : (unsigned char)text.at[i];
        shape->range[i] = varies ? 9 : 0;
    }
}

/* Whether `text` starts with the shape and goes on. It may read 15 bytes past the end of `text`. */
static inline bool shape_fits(const struct shape *shape, struct span text)
{
    typedef unsigned char bytes __attribute__((vector_size(16), aligned(1), may_alias));
    typedef uint64_t halves __attribute__((vector_size(16)));

    if (span_len(text) <= shape->length)
        return false;
    halves misfits = {0};
    for (size_t i = 0; i < shape->length; i += sizeof(bytes))
        misfits |= (halves)(*(const bytes *)&text.at[i] - *(const bytes *)&shape->low[i] >
                            *(const bytes *)&shape->range[i]);
    return !(misfits[0] | misfits[1]);
}
