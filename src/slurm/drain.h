/* SPDX-License-Identifier: Apache-2.0 */
/* drain: reads, drains and resumes a Slurm node, and counts the marks in its pool. All block. */
#pragma once

#include "config/run_config.h"
#include "judge/budget/budget.h"
#include "slurm/commands.h"

#define CLOUD_REFUSAL "to drain a CLOUD node may destroy it; see slurm.drain_cloud"

enum power_state {
    POWER_ON,
    POWER_DOWN_REQUESTED,
    POWER_GOING_DOWN,
    POWER_OFF,
    POWER_COMING_UP,
};

struct drain_view {
    char reason[8192]; /* a node in service may have one too */
    int64_t reason_ms; /* when it was written, by the controller's clock; 0 if not known */
    bool is_out;       /* drained, down or failed */
    bool is_drained, is_down, is_cloud;
    bool is_unknown; /* the controller has accepted no registration since it started */
    bool is_invalid; /* slurmd last registered with less than slurm.conf says */
    bool has_reboot_request, is_rebooting;
    bool is_nhc_drain; /* NHC drained it, and slurm.take_over_nhc is on */
    enum power_state power;
};

/* Reads a row of sinfo. */
void drain_view_of_row(const json_t *row, struct drain_view *out);

int drain_read(struct slurm *slurm, const char *node, struct drain_view *out, struct error *err);

/* Whether the node has sickbay's reason, and a state that sickbay's drain or reboot causes. */
bool drain_view_shows_our_drain(const struct drain_view *view);

/* Says why the node must not be resumed at the moment, or returns NULL. */
const char *drain_view_resume_obstacle(const struct drain_view *view);

/* Says why a step of a repair must not start at the moment, or returns NULL. */
const char *drain_view_repair_obstacle(const struct drain_view *view);

enum drain_change {
    CHANGE_NONE,
    CHANGE_DRAIN,
    CHANGE_RESUME,
    CHANGE_REASON, /* and not the state */
};

/* Whether a change that was chosen for one view is also right for the other. */
bool drain_views_agree(const struct drain_view *a, const struct drain_view *b);

/* Makes the view show the node after that change. */
void drain_view_apply(struct drain_view *view, enum drain_change change, const char *reason);

/* Changes the node, and sets its reason. Slurm has no conditional write, so it reads the node just
 * before, and writes nothing unless that agrees with *view. Returns 1 if it wrote, and 0 if not.
 * Either way it updates *view. */
int drain_write(struct slurm *slurm, const char *node, enum drain_change change, const char *reason,
                struct drain_view *view, struct error *err);

/* Resumes the node if it is drained with exactly that reason of sickbay's. */
int drain_undo(struct slurm *slurm, const char *node, const char *reason, struct error *err);

/* Call it before scontrol reboot, on an idle node that sickbay has drained. */
int drain_prepare_reboot(struct slurm *slurm, const char *node, struct error *err);

/* Fails if the controller could return a node after a slow reboot, and remove its reason. */
int drain_check_outlasts_reboot(struct slurm *slurm, struct error *err);

/* Adds the name of each node that may hold a repair slot as a key of `nodes`. */
int drain_list_repairs(struct slurm *slurm, json_t *nodes, struct error *err);

/* Whether a row of sinfo is such a node at that time. */
bool drain_row_holds_slot(const json_t *row, int64_t wall_ms);

/* The pool is the powered-on nodes of the node's smallest partition: those with GPUs if the node
 * has GPUs, and otherwise those without. The caller owns out->by_rule. */
int drain_count_marks(struct slurm *slurm, const char *node, bool certain, struct mark_count *out,
                      struct error *err);

/* The same for the rows of sinfo at that time. */
int drain_count_rows(const json_t *rows, const char *node, bool certain, int64_t wall_ms,
                     struct mark_count *out, struct error *err);

/* Drains another node for an inferred rule, if it is in service and the budget allows. That node's
 * agent or hook then adopts the mark. */
int drain_other(struct slurm *slurm, const struct run_config *config, const char *node,
                const struct rule *rule, struct error *err);
