/* SPDX-License-Identifier: Apache-2.0 */
/* tail: the whole lines of a file that is still being written, through rotation by renaming or by
 * truncation, from a place that can be saved. */
#pragma once

#include "base/error.h"
#include "read/lines.h"

struct tail_place {
    uint64_t inode, offset;
    uint64_t print; /* of the bytes before the offset, which a rewritten file will not have */
    bool dropping;  /* the rest of a line */
};

/* Set the first three fields and fd = -1. */
struct tail {
    const char *path;
    int watcher; /* an inotify descriptor, told of each file opened; or -1 */
    struct tail_place place;
    int fd;
    bool lost;              /* the file that `place` was in is gone; for the caller to reset */
    uint64_t backlog;       /* how much of what was there at first is still unread */
    struct span unfinished; /* a last line with no end, once caught up */
    char block[LINE_LENGTH_MAX];
};

/* Returns 1 with one or more lines, borrowed until the next call; 0 when caught up; or an error,
 * after which it may be called again. */
int tail_next(struct tail *tail, struct span *lines, struct error *err);

/* Counts the unfinished line as read. */
void tail_pass_unfinished(struct tail *tail);

void tail_close(struct tail *tail);
