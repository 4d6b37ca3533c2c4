/* SPDX-License-Identifier: Apache-2.0 */
/* plan: one settings file, and what it comes to for each node of a replay. Nodes of the same
 * groups share a variant. */
#pragma once

#include "base/map.h"
#include "config/run_config.h"
#include "judge/budget/removal.h"
#include "read/kernel/matcher.h"

struct variant {
    char *groups; /* a character for each: whether it applies */
    struct run_config config;
    struct isolatable isolatable;
    struct matcher *matcher; /* NULL if it has no patterns */
};

struct plan {
    const char *path; /* borrowed; NULL for the default file */
    struct run_config base;
    struct map variants;
};

/* Fails as run_config_load() does. Clear *plan whatever the result. */
int plan_load(struct plan *plan, const char *path, char *const *assignments, size_t count,
              struct error *err);

/* Lends the variant of that node. */
int plan_variant(struct plan *plan, const char *node, const struct variant **out,
                 struct error *err);

/* Adds every pattern that some node could have to a policy that serves only to find their lines. It
 * borrows from the plan. */
void plan_add_patterns(const struct plan *plan, struct policy *policy);

void plan_clear(struct plan *plan);
