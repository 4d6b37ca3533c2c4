/* SPDX-License-Identifier: Apache-2.0 */
/* step: the blocking part of a repair. It checks the node's work and mark in the scheduler, if
 * there is one, and runs a reset, reboot or proof. It shares no data with the event loop. */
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
    json_t *job_answers; /* for node_jobs_list() */
};

/* A repair command can outlive its agent. The next agent reads the result from a file, which has
 * the step's stamp and then the exit code. It is locked until the command's processes exit. */
struct exit_file {
    bool is_running; /* the last command is, whatever its stamp */
    bool has_ended;  /* the command with this stamp has exited, and was not killed */
    int exit_code;
};

/* Set the first group of fields before each run. The last group has the results. */
struct repair_step {
    enum repair_phase phase; /* the node's; unless it is a step, the node is only checked */
    enum repair_phase step;  /* the step that is planned */
    bool is_overdue;         /* the node claims a repair slot even while it has work */
    bool may_evict;          /* the evicting phase has been recorded */
    bool inherited;          /* an earlier agent started the step, so only read its exit file */
    bool has_disk;           /* the exit file can be written */
    int64_t stamp;           /* identifies this phase in the exit file */
    bool confined;           /* only `gpus` are taken out, and not the whole node */
    json_t *gpus;            /* a list of PCI addresses */
    json_t *pods;            /* a list of the pods that use those GPUs; NULL if not known */
    struct settings settings;

    atomic_bool cancelled; /* may be set at any time; it stops a step that has not started */
    struct repair_scheduler scheduler;
    bool driver_is_stuck;
    struct child_guard guard, title_guard;

    int rc; /* negative if the checks failed; then no step was run */
    struct error err;
    json_t *work;               /* its keys name the jobs, pods and processes that block the step */
    size_t slots;               /* other nodes that have a repair slot */
    struct exit_file exit_file; /* as it was before any step */
    enum repair_result result;
    int exit_code;
};

/* Call it before each run. Copies the settings, and makes new clients for the schedulers. */
void repair_step_configure(struct repair_step *run, const struct run_config *config);

/* Takes a struct repair_step. A step runs only if the node is idle and its mark shows the step. */
void repair_step_run(void *argument);

/* Frees the inputs and results of a run. Keeps the clients of the schedulers. */
void repair_step_reset(struct repair_step *run);

/* Frees the clients of the schedulers. */
void repair_step_close(struct repair_step *run);
