/* SPDX-License-Identifier: Apache-2.0 */
/* filter: compiles and runs CloudWatch's JSON filter patterns, such as { $.level = ERROR }.
 * docs/fleet.md has the grammar. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/error.h"

/* CloudWatch's limits, so that a pattern that works here also works in CloudWatch. */
enum {
    FILTER_LENGTH_MAX = 1024,
    FILTER_REGEXES_MAX = 2,
    FILTER_WILDCARDS_MAX = 3,
};

struct filter;

/* An error begins "column N: ". The caller owns *out. */
int filter_compile(const char *text, struct filter **out, struct error *err);

/* Any thread may call it. Only an object can match. */
bool filter_matches(const struct filter *filter, const json_t *event);

/* Reads a JSON number, or a string that contains only a number. */
bool filter_number(const json_t *value, long double *out);

bool filter_has_regex(const struct filter *filter);

void filter_free(struct filter **filter); /* accepts a pointer to NULL */
