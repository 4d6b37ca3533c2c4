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

/* Borrows `path`, which must not exist yet. Only its owner may read it. "-" is standard output. */
int archive_create(const char *path, struct archive *out, struct error *err);

/* `name` is under 100 bytes. A failure shows when the archive is closed. */
void archive_add(const struct archive *archive, const char *name, struct span content);

/* Removes the file if it could not be written whole. */
int archive_close(const struct archive *archive, struct error *err);
