/* SPDX-License-Identifier: Apache-2.0 */
/* digest: 128 bits of SHA-256 in hexadecimal, as a name for some text. */
#pragma once

#include "base/span.h"

struct digest {
    char text[33];
};

struct digest digest_of(const char *text);

/* Takes the same time wherever they differ. */
bool digest_equals(const struct digest *a, const struct digest *b);
