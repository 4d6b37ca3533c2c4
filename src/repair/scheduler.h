/* SPDX-License-Identifier: Apache-2.0 */
/* scheduler: what a repair needs of the node's schedulers, of which there may be none. These block,
 * and share nothing with the settings. */
#pragma once

#include "config/run_config.h"
#include "k8s/kube.h"
#include "slurm/commands.h"

struct bay {
    struct kube *kube; /* NULL unless Kubernetes is in use */
    bool on_slurm;
    struct slurm slurm;
    struct node_name kube_node, slurm_node;
};

struct bay bay_make(const struct site *site);
void bay_clear(struct bay *bay);

static inline bool bay_has_scheduler(const struct bay *bay)
{
    return bay->kube || bay->on_slurm;
}

/* Fails unless we alone have taken the node out, and our mark on it shows `phase`. If the repair is
 * `confined`, it may still be taking work for its other GPUs. */
int bay_check_mark(struct bay *bay, enum repair_phase phase, bool confined, struct error *err);

/* Counts the other nodes of the cluster that hold a turn. */
int bay_count_turns(struct bay *bay, size_t *out, struct error *err);

/* Adds each pod, and each job, as a key of `work`. A list of `pods` confines the former, and may be
 * NULL. */
int bay_list_work(struct bay *bay, const json_t *pods, json_t *work, struct error *err);

/* Requeues the node's Slurm jobs, and cancels those that cannot be. Pods are the server's to
 * evict. */
int bay_evict_jobs(struct bay *bay, struct error *err);

/* Has Slurm reboot the node, which stays drained. */
int bay_reboot(struct bay *bay, struct error *err);
