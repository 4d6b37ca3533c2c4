/* SPDX-License-Identifier: Apache-2.0 */
/* token: a bearer token in a file, read in the same way by those who show it and check it. */
#pragma once

#include "base/error.h"

/* It is one word of printable ASCII, perhaps with space around it. The caller owns *out. */
int token_read(const char *path, char **out, struct error *err);
