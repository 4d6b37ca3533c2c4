/* SPDX-License-Identifier: Apache-2.0 */
/* archive: writes small files into a new .tar.gz. */
#pragma once

#include <zlib.h>

#include "base/error.h"
#include "base/span.h"

struct archive {
    gzFile file;
    const char *path;
};

/* Borrows `path`, which must not exist yet; "-" is standard output. The file has mode 0600. */
int archive_create(const char *path, struct archive *out, struct error *err);

/* `name` must be under 100 bytes. archive_close() reports any failure. */
void archive_add(const struct archive *archive, const char *name, struct span content);

/* Removes the file if any write failed. */
int archive_close(const struct archive *archive, struct error *err);
