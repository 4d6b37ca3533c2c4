/* SPDX-License-Identifier: Apache-2.0 */
/* plan: loads one settings file for a replay, and gives the effective settings (the variant) of
 * each node. Nodes that are in the same groups share a variant. */
#pragma once

#include "base/map.h"
#include "config/run_config.h"
#include "judge/budget/removal.h"
#include "read/kernel/matcher.h"

struct variant {
    char *groups; /* 'y' or 'n' for each group: whether it applies */
    struct run_config config;
    struct isolatable isolatable;
    struct matcher *matcher; /* NULL if it has no patterns */
};

struct plan {
    const char *path; /* borrowed; NULL for the default file */
    struct run_config base;
    struct map variants;
};

/* Fails as run_config_load() does. Clear *plan even after a failure. */
int plan_load(struct plan *plan, const char *path, char *const *assignments, size_t count,
              struct error *err);

/* The plan owns *out. */
int plan_variant(struct plan *plan, const char *node, const struct variant **out,
                 struct error *err);

/* Adds the patterns of the plan and of all its groups to `policy`, which is used only to select log
 * lines. The policy borrows their text from the plan. */
void plan_add_patterns(const struct plan *plan, struct policy *policy);

void plan_clear(struct plan *plan);
