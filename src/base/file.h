/* SPDX-License-Identifier: Apache-2.0 */
/* file: reads a small file whole. */
#pragma once

#include "base/error.h"

/* Reads `path`, or standard input for "-". Fails with -EFBIG past `limit` bytes. The caller
 * owns *out, which ends with a NUL that *out_length does not count. */
int file_read(const char *path, size_t limit, char **out, size_t *out_length, struct error *err);

/* Opens `path` for reading, or duplicates standard input for "-". Returns the descriptor. */
int file_open(const char *path, struct error *err);

/* What messages call `path`. */
const char *file_title(const char *path);
