/* SPDX-License-Identifier: Apache-2.0 */
/* step: the blocking part of a repair: to look at the node's work and mark, and to take a
 * step. Fill in the first group of fields for each run. It shares nothing with its owner. */
#pragma once

#include <stdatomic.h>

#include "base/child_guard.h"
#include "config/run_config.h"
#include "k8s/kube.h"
#include "slurm/commands.h"

struct repair_scheduler {
    struct kube *kube; /* NULL unless Kubernetes is in use */
    bool on_slurm;
    bool exists; /* at least one of the two is in use */
    struct slurm slurm;
    struct node_name kube_node, slurm_node;
};

/* A repair command can outlive its agent. The next agent reads the result from a file, which has
 * the step's stamp and then the exit code. It is locked until the command's processes exit. */
struct exit_file {
    bool is_running; /* the last command is, whatever its stamp */
    bool has_ended;  /* the command with this stamp has exited, and was not killed */
    int exit_code;
};

struct repair_step {
    enum repair_phase phase; /* that the node is in; a step is taken, and the others only look */
    enum repair_phase step;  /* that is waited for */
    bool is_overdue;         /* so the node takes a repair slot even while it has work */
    bool may_evict;          /* that is on record */
    bool inherited;          /* the step is an earlier agent's, so only its exit file is read */
    bool has_disk;           /* to keep the exit file on */
    int64_t stamp;           /* for the exit file of this phase */
    bool confined;
    json_t *gpus; /* a list of addresses */
    json_t *pods; /* a list of those that hold them; NULL if not known */
    struct settings settings;

    atomic_bool cancelled; /* the owner may set it at any time; a step not yet begun is not taken */
    struct repair_scheduler scheduler;
    bool driver_is_stuck;
    struct child_guard guard;

    int rc; /* negative if the look failed, in which case no step was taken */
    struct error err;
    json_t *work; /* as keys */
    size_t slots;
    struct exit_file exit_file; /* as it was before any step */
    enum repair_result result;
    int exit_code;
};

/* Call it before each run. Copies the settings, and makes new clients for the schedulers. */
void repair_step_configure(struct repair_step *run, const struct run_config *config);

/* Takes a struct repair_step. A step is taken only on an idle node whose mark shows it. */
void repair_step_run(void *argument);

/* Frees all but the scheduler, and forgets the outcome. */
void repair_step_reset(struct repair_step *run);

/* Frees the clients of the schedulers. */
void repair_step_close(struct repair_step *run);
