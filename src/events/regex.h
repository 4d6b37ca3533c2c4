/* SPDX-License-Identifier: Apache-2.0 */
/* regex: CloudWatch's regular expressions, which are a small part of PCRE2's. What CloudWatch would
 * refuse is refused here too. */
#pragma once

#include "events/cursor.h"

struct regex;

/* The cursor is just past the opening %. The caller owns *out. */
int regex_parse(struct cursor *cursor, struct regex **out);

/* Any thread may call it. A search that runs past its bound finds nothing. */
bool regex_finds(struct regex *regex, struct span text);

void regex_free(struct regex *regex); /* accepts NULL */
