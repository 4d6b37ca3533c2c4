/* SPDX-License-Identifier: Apache-2.0 */
/* pattern: a PCRE2 expression over bytes, anchored at the start, with a bound on its work. */
#pragma once

#include "base/error.h"
#include "base/span.h"

struct pattern;

/* The caller owns *out. */
int pattern_compile(const char *expression, struct pattern **out, struct error *err);

/* The same for one that may match anywhere. */
int pattern_compile_search(const char *expression, struct pattern **out, struct error *err);

/* Returns 1 on a match, 0 on none, or -E2BIG when the expression ran past its bound. */
int pattern_match(struct pattern *pattern, struct span text);

/* Whether `text` does not match, but a longer text that starts with it could. */
bool pattern_is_partial_match(struct pattern *pattern, struct span text);

/* Returns what a named group captured in the last match; empty if it captured nothing. */
struct span pattern_group(const struct pattern *pattern, const char *name);

void pattern_free(struct pattern *pattern); /* accepts NULL */
