/* SPDX-License-Identifier: Apache-2.0 */
/* assets: the files of web/, built into the program. */
#pragma once

#include "base/span.h"

struct asset {
    const char *path; /* such as "/app.js" */
    const char *content_type;
    const char *bytes; /* a NUL follows them */
    size_t length;
};

/* The pages work under this Content-Security-Policy. */
#define ASSET_POLICY                                                                    \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "         \
    "connect-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'; " \
    "require-trusted-types-for 'script'"

/* "/" is the application's one page. Returns NULL for a path that has no file. */
const struct asset *asset_find(struct span path);
