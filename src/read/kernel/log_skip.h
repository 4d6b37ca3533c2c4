/* SPDX-License-Identifier: Apache-2.0 */
/* log_skip: quickly skips the lines of a large log that report nothing. It has no built-in formats:
 * it learns the patterns of prefixes from lines that the parser has read. It skips a line only if
 * parsing it would change nothing but counts. A test checks that both ways give the same result. */
#pragma once

#include "read/kernel/log_parser.h"

enum {
    LOG_SKIP_TAGS = 64,
    LINE_PATTERN_SIZE = 64,
};

/* Neighbouring lines' prefixes differ only in their digits, so any digit matches any other. A byte
 * matches if it is from `low` to `low` + `range`. A zeroed pattern matches anything. */
struct line_pattern {
    unsigned char low[LINE_PATTERN_SIZE], range[LINE_PATTERN_SIZE];
    size_t length;
};

/* The text before the message: from the end of the host, or else from the line's start. */
struct log_skip_tag {
    struct line_pattern pattern;
    enum line_kind kind;               /* LINE_BARE while the slot is unused */
    size_t seconds_at, seconds_length; /* of the uptime */
};

/* Zero it at first. */
struct log_skip {
    bool has_host;
    struct line_pattern before_host;
    struct log_skip_tag tags[LOG_SKIP_TAGS];
};

/* Has the same effect as log_parser_add() on a complete line. The 15 bytes after `text` must be
 * readable. */
void log_skip_add(struct log_skip *skip, struct log_parser *parser, struct span text);
