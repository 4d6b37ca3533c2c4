/* SPDX-License-Identifier: Apache-2.0 */
/* file: small jobs on files. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* Reads `path`, or standard input for "-". Fails with -EFBIG past `limit` bytes. The caller
 * owns *out, which ends with a NUL that *out_length does not count. */
int file_read(const char *path, size_t limit, char **out, size_t *out_length, struct error *err);

/* Opens `path` for reading, or duplicates standard input for "-". Returns the descriptor. */
int file_open(const char *path, struct error *err);

/* Makes a directory and any missing parents. One that exists is left as it is. */
int file_make_directory(const char *path, mode_t mode, struct error *err);

/* What messages call `path`. */
const char *file_title(const char *path);
