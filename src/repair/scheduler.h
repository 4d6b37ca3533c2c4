/* SPDX-License-Identifier: Apache-2.0 */
/* scheduler: what a repair needs of the node's schedulers, of which there may be none. These block,
 * and share nothing with the settings. */
#pragma once

#include "config/run_config.h"
#include "k8s/kube.h"
#include "slurm/commands.h"

struct repair_scheduler {
    struct kube *kube; /* NULL unless Kubernetes is in use */
    bool on_slurm;
    struct slurm slurm;
    struct node_name kube_node, slurm_node;
};

struct repair_scheduler repair_scheduler_make(const struct run_config *config);
void repair_scheduler_clear(struct repair_scheduler *scheduler);

static inline bool repair_scheduler_has_scheduler(const struct repair_scheduler *scheduler)
{
    return scheduler->kube || scheduler->on_slurm;
}

/* Fails unless we alone have taken the node out, and our mark on it shows `phase`. If the repair is
 * `confined`, it may still be taking work for its other GPUs. */
int repair_scheduler_check_mark(struct repair_scheduler *scheduler, enum repair_phase phase,
                                bool confined, struct error *err);

/* Counts the other nodes of the cluster that hold a repair slot. */
int repair_scheduler_count_slots(struct repair_scheduler *scheduler, size_t *out,
                                 struct error *err);

/* Adds each pod, and each job, as a key of `work`. A list of `pods` confines the former, and may be
 * NULL. */
int repair_scheduler_list_work(struct repair_scheduler *scheduler, const json_t *pods, json_t *work,
                               struct error *err);

/* Requeues the node's Slurm jobs, and cancels those that cannot be. Pods are the server's to
 * evict. */
int repair_scheduler_evict_jobs(struct repair_scheduler *scheduler, struct error *err);

/* Has Slurm reboot the node, which stays drained. */
int repair_scheduler_reboot(struct repair_scheduler *scheduler, struct error *err);
