/* SPDX-License-Identifier: Apache-2.0 */
/* drain: reads a Slurm node, drains and resumes it, and counts our marks in its pool. These block.
 */
#pragma once

#include "config/run_config.h"
#include "judge/budget/budget.h"
#include "slurm/commands.h"

#define CLOUD_REFUSAL "to drain a CLOUD node may destroy it; see slurm.drain_cloud"

struct drain_view {
    char reason[8192]; /* empty unless it is out of service */
    bool is_out, is_down, is_cloud;
    bool is_nhc_drain; /* and we are to take it over */
};

/* Whether somebody else has taken it out, Slurm itself included. */
bool drain_view_is_foreign(const struct drain_view *view);

int drain_read(struct slurm *slurm, const char *node, struct drain_view *out, struct error *err);

/* Drains it for `reason`, or with NULL returns it; but does neither if it is foreign, or out
 * for a reason of ours other than `known`. Slurm has no conditional write, so it is read a moment
 * before. Gives it as it was and as it is. */
int drain_write(struct slurm *slurm, const char *node, const char *expected, const char *reason,
                struct drain_view *before, struct drain_view *after, struct error *err);

/* Its pool is the powered-on nodes of its smallest partition that have GPUs, or lack them, as it
 * does. The caller owns out->by_rule. */
int drain_count_marks(struct slurm *slurm, const char *node, bool certain, struct mark_count *out,
                      struct error *err);

/* Drains a node that is in service under an inferred rule, within the budget, for its own agent or
 * hook to adopt. */
int drain_other(struct slurm *slurm, const struct run_config *config, const char *node,
                const struct rule *rule, struct error *err);
