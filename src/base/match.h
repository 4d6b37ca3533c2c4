/* SPDX-License-Identifier: Apache-2.0 */
/* match: the patterns with which settings select names. */
#pragma once

#include <stdbool.h>

#include "base/span.h"

/* A pattern is a glob for the whole text, or a /regular expression/ for any part of it. A leading
 * "!" negates it. */
bool match_is_valid(const char *pattern);
bool match_text(const char *pattern, const char *text);

/* Whether some line matches; or with "!", none does. */
bool match_lines(const char *pattern, struct span text);

/* A host pattern is a comma-separated list of Slurm host lists such as n[01-08,12], which may
 * contain "*" and "?". One that starts with "!" excludes hosts. The pattern can also be a single
 * /regular expression/, with or without "!". Both the full name and its part before the first dot
 * are tried. */
bool match_hosts_is_valid(const char *pattern);
bool match_host(const char *pattern, const char *name);
