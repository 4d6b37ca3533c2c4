/* SPDX-License-Identifier: Apache-2.0 */
/* match: the patterns by which settings choose names. */
#pragma once

#include <stdbool.h>

#include "base/span.h"

/* A glob for all of the text, or a /regular expression/ for any part of it. A leading "!" turns it
 * round. */
bool match_is_valid(const char *pattern);
bool match_text(const char *pattern, const char *text);

/* Whether some line matches; or with "!", none does. */
bool match_lines(const char *pattern, struct span text);

/* Terms parted by commas: Slurm host lists such as n[01-08,12], which may also have "*" and "?";
 * and any of those after a "!", to leave out. Or else one /regular expression/, with or without a
 * "!". A name also goes by its part before the first dot. */
bool match_hosts_is_valid(const char *pattern);
bool match_host(const char *pattern, const char *name);
