/* SPDX-License-Identifier: Apache-2.0 */
/* log_skip: the fast way through the lines of a large log that say nothing. It knows no wrapper of
 * its own. It learns their shapes from lines that were read in full, and passes over a line only
 * when reading it in full would change nothing but counts. A test holds the two ways equal. */
#pragma once

#include "read/kernel/line_pattern.h"
#include "read/kernel/log_parser.h"

enum {
    LOG_SKIP_TAGS = 64
};

/* What comes between the host and the message; or, where there is no host, before the message. */
struct log_skip_tag {
    struct line_pattern pattern;
    enum line_kind kind;               /* LINE_BARE while the place is free */
    size_t seconds_at, seconds_length; /* of the uptime */
};

/* Zeroed at first. */
struct log_skip {
    bool has_host;
    struct line_pattern before_host;
    struct log_skip_tag tags[LOG_SKIP_TAGS];
};

/* Does what log_parser_add() does with a whole line. 15 bytes after `text` must be readable. */
void log_skip_add(struct log_skip *skip, struct log_parser *parser, struct span text);
