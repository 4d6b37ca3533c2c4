/* SPDX-License-Identifier: Apache-2.0 */
/* file: helpers to read files and directories. */
#pragma once

#include <dirent.h>
#include <sys/types.h>

#include "base/error.h"

/* Reads `path`, or standard input for "-". Fails with -EFBIG past `limit` bytes. The caller
 * owns *out, which ends with a NUL that *out_length does not count. */
int file_read(const char *path, size_t limit, char **out, size_t *out_length, struct error *err);

/* Reads until `size` bytes or the end of the file, and returns how many; or a negative errno. A
 * short read is not the end: /proc returns only whole lines, and FUSE may return any amount. */
ssize_t file_fill(int fd, void *buffer, size_t size);

/* Opens `path` for reading, or duplicates standard input for "-". Returns the descriptor. */
int file_open(const char *path, struct error *err);

/* Opens a directory to list it; `parent` is as for openat(). Returns NULL with errno set. */
DIR *file_open_directory(int parent, const char *path);
void file_close_directory(DIR **directory); /* accepts a pointer to NULL */

/* Makes a directory and any missing parents. One that exists is left as it is. */
int file_make_directory(const char *path, mode_t mode, struct error *err);

/* The name of `path` in messages. */
const char *file_title(const char *path);
