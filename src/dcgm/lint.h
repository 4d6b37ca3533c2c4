/* SPDX-License-Identifier: Apache-2.0 */
/* lint: finds the problems in an exporter's counters file or in Prometheus rules. */
#pragma once

#include <jansson.h>

#include "dcgm/exporter_plan.h"
#include "dcgm/manifest.h"
#include "dcgm/name_index.h"

enum {
    LINT_FILE_MAX = 1024 * 1024,
    LINT_LISTED_MAX = 100, /* errors, and also warnings. Checking stops at that many errors */
};

enum severity {
    SEVERITY_WARNING,
    SEVERITY_ERROR,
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

/* The rest is for lint_counters.c and lint_rules.c. */

/* Adds a problem. The message may quote the file. Line 0 means the whole file. */
void lint_note(struct lint *lint, enum severity severity, size_t line, const char *format, ...)
    PRINTF_LIKE(4);

/* Returns NULL, with the reason in `err`, if the exporter release does not accept the name. */
const struct dcgm_name *lint_look_up(const struct lint *lint, struct span text, struct error *err);

void lint_counters(struct lint *lint, struct span text, size_t first_line);
void lint_rule(struct lint *lint, const struct excerpt *rule, const struct map *recorded);

static inline bool lint_is_full(const struct lint *lint)
{
    return lint->errors >= LINT_LISTED_MAX;
}
