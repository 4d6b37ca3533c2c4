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

static int resume(struct tail *tail, struct error *err)
{
    AUTO_FREE char *folder = xstrdup(tail->path);
    inotify_add_watch(tail->watcher, dirname(folder), IN_CREATE | IN_MOVED_TO);

    /* If it was rotated while we were away, the rest is in the file that it became. */
    AUTO_FREE char *rotated = xasprintf("%s.1", tail->path);
    struct stat status;
    uint64_t newer_size = stat(tail->path, &status) == 0 ? (uint64_t)status.st_size : 0;
    bool was_rotated = stat(rotated, &status) == 0 && status.st_ino == tail->place.inode;
    int rc = open_file(tail, was_rotated ? rotated : tail->path, &status, err);
    if (rc < 0)
        return rc;

    if (status.st_ino != tail->place.inode) {
        tail->lost = tail->place.offset > 0;
        tail->place = (struct tail_place){status.st_ino};
    }
    tail->backlog = (uint64_t)status.st_size - MIN(tail->place.offset, (uint64_t)status.st_size);
    tail->backlog += was_rotated ? newer_size : 0;
    return 0;
}

/* At the end of the open file. Returns 1 if it has moved on to a new one. */
static int follow_rotation(struct tail *tail, struct error *err)
{
    struct stat status;
    if (stat(tail->path, &status) < 0)
        return error_system(err, -errno, "cannot open %s", tail->path);
    if (status.st_ino == tail->place.inode)
        return 0;

    /* The writer keeps to the old file until it is told, and then starts on the new one. */
    if (S_ISREG(status.st_mode) && status.st_size == 0) {
        inotify_add_watch(tail->watcher, tail->path, IN_MODIFY);
        return 0;
    }
    tail->place = (struct tail_place){status.st_ino};
    tail->dropping = false;
    int rc = open_file(tail, tail->path, &status, err);
    return rc < 0 ? rc : 1;
}

static int read_lines(struct tail *tail, struct span *lines, struct error *err)
{
    struct tail_place *place = &tail->place;
    if (print_before(tail->fd, place->offset) != place->print) { /* truncated, or written anew */
        place->offset = place->print = 0;
        tail->dropping = false;
    }

    ssize_t length = pread(tail->fd, tail->block, sizeof tail->block, (off_t)place->offset);
    if (length < 0)
        return error_system(err, -errno, "cannot read %s", tail->path);
    const char *last = memrchr(tail->block, '\n', (size_t)length);
    if (!last && (size_t)length < sizeof tail->block)
        return 0; /* the writer has yet to finish its line */

    *lines = (struct span){tail->block, last ? last + 1 : tail->block + length};
    tail->backlog -= MIN(tail->backlog, span_len(*lines));
    place->offset += span_len(*lines);
    place->print = print_before(tail->fd, place->offset);

    bool is_hole = lines->end[-1] == '\0'; /* which truncation under a writer leaves */
    if (tail->dropping)
        span_take_field(lines, '\n');
    tail->dropping = !last && !is_hole;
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
