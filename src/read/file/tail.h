/* SPDX-License-Identifier: Apache-2.0 */
/* tail: the whole lines of a file that is still being written, from a place that can be saved. It
 * follows that place through any number of rotations, by renaming or by copying and truncating. */
#pragma once

#include <zlib.h>

#include "base/error.h"
#include "read/file/lines.h"

enum {
    TAIL_HASHED_LENGTH = 128
};

struct tail_place {
    uint64_t inode, offset;
    uint64_t hash;       /* of the bytes before the offset, to detect a rewritten file */
    bool dropping;       /* the rest of a line */
    int64_t modified_ns; /* the file's time when it was read; or 0 */
};

/* Set the first three fields and fd = -1. */
struct tail {
    const char *path;
    int watcher; /* an inotify descriptor, to which each opened file is added; or -1 */
    struct tail_place place;
    int fd;
    gzFile gzip;            /* reads `fd`, if that is compressed */
    bool in_rotated;        /* the open file had been rotated before we opened it */
    uint64_t empty_inode;   /* of a new log that is still empty */
    off_t final_size;       /* of the open file, when another had taken its name; or 0 */
    bool lost;              /* some lines may never be read; for the caller to reset */
    uint64_t backlog;       /* above 0 while some of what was there at first is unread */
    struct span unfinished; /* a last line with no end, once caught up */
    char block[TAIL_HASHED_LENGTH + LINE_LENGTH_MAX]; /* the bytes before the place, and after */
    char padding[16]; /* log_skip_add() reads past the end of a line */
};

/* Returns 1 with one or more lines, borrowed until the next call; 0 when caught up; or an
 * error, after which it may be called again. */
int tail_next(struct tail *tail, struct span *lines, struct error *err);

/* Counts the unfinished line as read. */
void tail_pass_unfinished(struct tail *tail);

void tail_close(struct tail *tail);
