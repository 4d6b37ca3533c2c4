/* SPDX-License-Identifier: Apache-2.0 */
/* drain: reads, drains and resumes a Slurm node, and counts the marks in its pool. All block. */
#pragma once

#include "config/run_config.h"
#include "judge/budget/budget.h"
#include "slurm/commands.h"

#define CLOUD_REFUSAL "to drain a CLOUD node may destroy it; see slurm.drain_cloud"

struct drain_view {
    char reason[8192]; /* empty unless it is out of service */
    bool is_out, is_down, is_cloud;
    bool is_nhc_drain; /* NHC drained it, and slurm.take_over_nhc is on */
};

/* Whether something other than sickbay, such as an administrator or Slurm, took the node out. */
bool drain_view_is_external(const struct drain_view *view);

int drain_read(struct slurm *slurm, const char *node, struct drain_view *out, struct error *err);

/* Drains the node with `reason`, or resumes it if `reason` is NULL. It does nothing if the node is
 * out for a reason that is not sickbay's, or differs from `expected`. Slurm has no conditional
 * write, so it reads the node just before. Fills in the state `before` and `after` the write. */
int drain_write(struct slurm *slurm, const char *node, const char *expected, const char *reason,
                struct drain_view *before, struct drain_view *after, struct error *err);

/* The pool is the powered-on nodes of the node's smallest partition: those with GPUs if the node
 * has GPUs, and otherwise those without. The caller owns out->by_rule. */
int drain_count_marks(struct slurm *slurm, const char *node, bool certain, struct mark_count *out,
                      struct error *err);

/* Drains another node for an inferred rule, if it is in service and the budget allows. That node's
 * agent or hook then adopts the mark. */
int drain_other(struct slurm *slurm, const struct run_config *config, const char *node,
                const struct rule *rule, struct error *err);
