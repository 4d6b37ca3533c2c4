/* SPDX-License-Identifier: Apache-2.0 */
/* lint: what is wrong with an exporter's counters file or with Prometheus rules, by line. */
#pragma once

#include <jansson.h>

#include "dcgm/exporter_plan.h"
#include "dcgm/manifest.h"
#include "dcgm/name_index.h"

enum {
    LINT_FILE_MAX = 1024 * 1024,
    LINT_LISTED_MAX = 100, /* errors, and warnings. The search ends at that many errors */
};

enum severity {
    SEVERITY_WARNING,
    SEVERITY_ERROR,
};

struct lint {
    struct exporter_plan plan; /* with PROFILE_NONE, the file is held to no profile */
    struct name_index index;
    json_t *problems; /* each has "line", null for the whole file, "severity" and "message" */
    size_t warnings, errors;
    size_t *listed_at; /* by field id, its line in the last counters list; NULL if there is none */
};

/* `path` only helps to tell YAML from CSV. */
struct lint lint_file(const struct exporter_plan *plan, const char *path, struct span text);
void lint_clear(struct lint *lint);

/* The rest is for the checks themselves. */

/* The message may quote the file. Line 0 is the whole of it. */
void lint_note(struct lint *lint, enum severity severity, size_t line, const char *format, ...)
    PRINTF_LIKE(4);

/* Returns NULL, with the reason in `err`, unless the release takes that name. */
const struct dcgm_name *lint_look_up(const struct lint *lint, struct span text, struct error *err);

void lint_counters(struct lint *lint, struct span text, size_t first_line);
void lint_rule(struct lint *lint, const struct excerpt *rule, const struct map *recorded);

static inline bool lint_is_full(const struct lint *lint)
{
    return lint->errors >= LINT_LISTED_MAX;
}
