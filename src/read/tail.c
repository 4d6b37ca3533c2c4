/* SPDX-License-Identifier: Apache-2.0 */
#include "read/tail.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/inotify.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    PRINT_LENGTH = 128
};

static uint64_t print_before(int fd, uint64_t offset)
{
    char bytes[PRINT_LENGTH];
    size_t length = MIN(offset, sizeof bytes);
    if (pread(fd, bytes, length, (off_t)(offset - length)) != (ssize_t)length)
        return 0;
    return span_hash((struct span){bytes, bytes + length}) >> 1; /* JSON has no top bit */
}

void tail_close(struct tail *tail)
{
    auto_close(&tail->fd);
    tail->fd = -1;
}

static int open_file(struct tail *tail, const char *path, struct stat *status, struct error *err)
{
    tail_close(tail);
    tail->fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY);
    int rc = 0;
    char start[2] = "";

    if (tail->fd < 0 || fstat(tail->fd, status) < 0)
        rc = error_system(err, -errno, "cannot open %s", path);
    else if (!S_ISREG(status->st_mode))
        rc = error_set(err, -EINVAL, "%s is neither a file nor the kernel's log device", path);
    else if (pread(tail->fd, start, sizeof start, 0) > 0 &&
             (start[0] == '\x1f' || start[0] == '\177'))
        rc = error_set(err, -EILSEQ, "%s is binary, and cannot be followed", path);

    if (rc < 0)
        tail_close(tail);
    else
        inotify_add_watch(tail->watcher, path, IN_MODIFY | IN_ATTRIB | IN_MOVE_SELF);
    return rc;
}

/* Whether the file at `path` has what was read, up to the place. */
static bool holds_place(const char *path, const struct tail_place *place)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY);
    return place->offset && print_before(fd, place->offset) == place->print;
}

/* Opens whichever file the place is in now: the log, or the one that rotation renamed it or copied
 * it to. If neither, it starts on the log afresh and returns 1. */
static int find_place(struct tail *tail, struct error *err)
{
    struct tail_place *place = &tail->place;
    AUTO_FREE char *rotated = xasprintf("%s.1", tail->path);
    struct stat status;
    uint64_t newer_size = stat(tail->path, &status) == 0 ? (uint64_t)status.st_size : 0;
    bool renamed = stat(rotated, &status) == 0 && status.st_ino == place->inode;
    bool in_log = !renamed && holds_place(tail->path, place);
    bool in_rotated = !in_log && (holds_place(rotated, place) || (renamed && !place->offset));

    int rc = open_file(tail, in_rotated ? rotated : tail->path, &status, err);
    if (rc < 0)
        return rc;
    bool found = in_log || in_rotated || !place->offset;
    if (!found)
        *place = (struct tail_place){0};
    place->inode = status.st_ino;
    tail->backlog = (uint64_t)status.st_size - place->offset + (in_rotated ? newer_size : 0);
    return !found;
}

static int resume(struct tail *tail, struct error *err)
{
    AUTO_FREE char *folder = xstrdup(tail->path);
    inotify_add_watch(tail->watcher, dirname(folder), IN_CREATE | IN_MOVED_TO);
    int rc = find_place(tail, err);
    tail->lost |= rc > 0;
    return MIN(rc, 0);
}

/* At the end of the open file. Returns 1 if it has moved on to a new one. */
static int follow_rotation(struct tail *tail, struct error *err)
{
    struct stat status, old;
    if (stat(tail->path, &status) < 0 || fstat(tail->fd, &old) < 0)
        return error_system(err, -errno, "cannot open %s", tail->path);
    if (status.st_ino == old.st_ino)
        return 0;

    /* The writer keeps to the old file until it is told, and then starts on the new one. */
    if (S_ISREG(status.st_mode) && status.st_size == 0) {
        inotify_add_watch(tail->watcher, tail->path, IN_MODIFY);
        return 0;
    }
    bool replaced_by_copy = old.st_nlink == 0 && holds_place(tail->path, &tail->place);
    if (!replaced_by_copy)
        tail->place = (struct tail_place){0};
    tail->place.inode = status.st_ino;
    int rc = open_file(tail, tail->path, &status, err);
    return rc < 0 ? rc : 1;
}

static void advance(struct tail *tail, struct span taken, bool dropping)
{
    tail->backlog -= MIN(tail->backlog, span_len(taken));
    tail->place.offset += span_len(taken);
    tail->place.print = print_before(tail->fd, tail->place.offset);
    tail->place.dropping = dropping;
}

void tail_pass_unfinished(struct tail *tail)
{
    advance(tail, tail->unfinished, true);
    tail->unfinished.end = tail->unfinished.at;
}

static int read_lines(struct tail *tail, struct span *lines, struct error *err)
{
    tail->unfinished.end = tail->unfinished.at;
    if (print_before(tail->fd, tail->place.offset) !=
        tail->place.print) { /* truncated, or rewritten */
        int rc = find_place(tail, err);
        if (rc < 0)
            return rc;
    }

    ssize_t length = pread(tail->fd, tail->block, sizeof tail->block, (off_t)tail->place.offset);
    if (length < 0)
        return error_system(err, -errno, "cannot read %s", tail->path);
    const char *last = memrchr(tail->block, '\n', (size_t)length);
    bool dropping = tail->place.dropping;
    *lines = (struct span){tail->block, last ? last + 1 : tail->block + length};
    if (!last && (size_t)length < sizeof tail->block) {
        if (!dropping)
            tail->unfinished = *lines;
        return 0;
    }

    bool is_hole = lines->end[-1] == '\0'; /* which truncation under a writer leaves */
    advance(tail, *lines, !last && !is_hole);
    if (dropping)
        span_take_field(lines, '\n');
    char *start = tail->block + (lines->at - tail->block);
    lines->end = start + lines_mend(start, span_len(*lines));
    return 1;
}

int tail_next(struct tail *tail, struct span *lines, struct error *err)
{
    int rc = tail->fd < 0 ? resume(tail, err) : 0;
    if (rc == 0)
        rc = read_lines(tail, lines, err);
    if (rc == 0 && (rc = follow_rotation(tail, err)) > 0)
        rc = read_lines(tail, lines, err);
    return rc;
}
