/* SPDX-License-Identifier: Apache-2.0 */
/* digest: hashes text to 128 bits of SHA-256, in hexadecimal. */
#pragma once

#include "base/span.h"

struct digest {
    char text[33];
};

struct digest digest_of(const char *text);

/* Compares in constant time. */
bool digest_equals(const struct digest *a, const struct digest *b);
