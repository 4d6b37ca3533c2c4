/* SPDX-License-Identifier: Apache-2.0 */
#include "repair/exit_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/child_guard.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/span.h"

#define EXIT_FILE_PATH "%s/repair-command"

/* A daemon that the last command started keeps that file locked, so this is a new one. */
int exit_file_open(const char *state_dir, int64_t stamp)
{
    AUTO_FREE char *path = xasprintf(EXIT_FILE_PATH, state_dir);
    unlink(path);
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;
    child_guard_lock_file(fd, false);
    dprintf(fd, "%" PRId64 "\n", stamp);
    return fd;
}

struct exit_file exit_file_read(const char *state_dir, int64_t stamp)
{
    AUTO_FREE char *path = xasprintf(EXIT_FILE_PATH, state_dir);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return (struct exit_file){0};
    bool is_locked = child_guard_file_is_locked(fd);
    char text[64] = "";
    file_fill(fd, text, sizeof text - 1);

    struct span rest = span_of(text);
    uint64_t found = 0, code = 0;
    bool has_code = span_take_number(&rest, &found) && span_take(&rest, "\n") &&
                    span_take_number(&rest, &code) && span_equals(rest, "\n");
    return (struct exit_file){is_locked && !has_code, has_code && found == (uint64_t)stamp,
                              (int)code};
}
