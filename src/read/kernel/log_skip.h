/* SPDX-License-Identifier: Apache-2.0 */
/* log_skip: the fast way through the lines of a large log that say nothing. It knows no wrapper of
 * its own. It learns their shapes from lines that were read in full, and passes over a line only
 * when reading it in full would change nothing but counts. A test holds the two ways equal. */
#pragma once

#include "read/kernel/line_pattern.h"
#include "read/kernel/log_parser.h"

enum {
    SKIM_TAGS = 64
};

/* What comes between the host and the message; or, where there is no host, before the message. */
struct skim_tag {
    struct shape shape;
    enum line_kind kind;               /* LINE_BARE while the place is free */
    size_t seconds_at, seconds_length; /* of the uptime */
};

/* Zeroed at first. */
struct skim {
    bool has_host;
    struct shape before_host;
    struct skim_tag tags[SKIM_TAGS];
};

/* Does what transcript_add() does with a whole line. 15 bytes after `text` must be readable. */
void skim_add(struct skim *skim, struct transcript *transcript, struct span text);
