/* SPDX-License-Identifier: Apache-2.0 */
/* token: reads a bearer token from a file, in the same way for clients and for the server. */
#pragma once

#include "base/error.h"

/* It is one word of printable ASCII, perhaps with space around it. The caller owns *out. */
int token_read(const char *path, char **out, struct error *err);
