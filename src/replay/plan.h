/* SPDX-License-Identifier: Apache-2.0 */
/* plan: holds one settings file for a replay, and gives the effective settings (the variant) of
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

/* Set `path`, read `base` with run_config_read(), and zero `variants`. */
struct plan {
    const char *path; /* borrowed; NULL for the default file */
    struct run_config base;
    struct map variants;
};

/* The plan owns *out. */
int plan_variant(struct plan *plan, const char *node, const struct variant **out,
                 struct error *err);

/* Adds the patterns of the plan and of all its groups to `policy`, which is used only to select log
 * lines. The policy borrows their text from the plan. */
void plan_add_patterns(const struct plan *plan, struct policy *policy);

void plan_clear(struct plan *plan);
