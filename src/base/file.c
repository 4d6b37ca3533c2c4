/* SPDX-License-Identifier: Apache-2.0 */
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const char *file_title(const char *path)
{
    return strcmp(path, "-") == 0 ? "standard input" : path;
}

int file_open(const char *path, struct error *err)
{
    int fd = strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                    : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    return fd < 0 ? error_system(err, -errno, "cannot open %s", file_title(path)) : fd;
}

ssize_t file_fill(int fd, void *buffer, size_t size)
{
    size_t length = 0;
    ssize_t got = 0;
    while (length < size && (got = read(fd, (char *)buffer + length, size - length)) > 0)
        length += (size_t)got;
    return got < 0 ? -errno : (ssize_t)length;
}

int file_read(const char *path, size_t limit, char **out, size_t *out_length, struct error *err)
{
    AUTO_CLOSE int fd = file_open(path, err);
    if (fd < 0)
        return fd;

    AUTO_FREE char *text = xcalloc(limit + 1, 1);
    ssize_t length = file_fill(fd, text, limit + 1);
    if (length < 0)
        return error_system(err, (int)length, "cannot read %s", file_title(path));
    if ((size_t)length > limit)
        return error_set(err, -EFBIG, "%s is larger than the limit of %zu KiB", file_title(path),
                         limit / 1024);

    *out = STEAL(text);
    *out_length = (size_t)length;
    return 0;
}

DIR *file_open_directory(int parent, const char *path)
{
    int fd = openat(parent, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? NULL : xcheck(fdopendir(fd));
}

void file_close_directory(DIR **directory)
{
    if (*directory)
        closedir(STEAL(*directory));
}

int file_make_directory(const char *path, mode_t mode, struct error *err)
{
    AUTO_FREE char *parent = xstrdup(path);
    for (char *slash = parent; *slash && (slash = strchr(slash + 1, '/')) && slash[1];) {
        *slash = '\0';
        mkdir(parent, 0755);
        *slash = '/';
    }
    return mkdir(path, mode) < 0 && errno != EEXIST
               ? error_system(err, -errno, "cannot make %s", path)
               : 0;
}
