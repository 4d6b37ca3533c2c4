/* SPDX-License-Identifier: Apache-2.0 */
/* lint: finds the problems in an exporter's counters file or in Prometheus rules. */
#pragma once

#include <jansson.h>

#include "dcgm/exporter_plan.h"
#include "dcgm/name_index.h"

enum {
    LINT_FILE_MAX = 1024 * 1024,
    LINT_LISTED_MAX = 100, /* errors, and also warnings. Checking stops at that many errors */
};

struct lint {
    struct exporter_plan plan; /* with PROFILE_NONE, no profile is checked */
    struct name_index index;
    json_t *problems; /* each has "severity", "message" and "line" (null for the whole file) */
    size_t warnings, errors;
    /* Maps field id to line in the last counters list; NULL if there is no list. */
    size_t *listed_at;
};

/* `path` is used only to decide between YAML and CSV. */
struct lint lint_file(const struct exporter_plan *plan, const char *path, struct span text);
void lint_clear(struct lint *lint);

static inline bool lint_is_full(const struct lint *lint)
{
    return lint->errors >= LINT_LISTED_MAX;
}
