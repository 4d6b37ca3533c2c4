/* SPDX-License-Identifier: Apache-2.0 */
/* gpu_owners: tracks which pods and Slurm jobs use the GPUs. Pods come from the kubelet. Jobs are
 * found by reading the GPUs' processes, on a thread, and only when a new process appears. */
#pragma once

#include "base/task.h"
#include "engine/monitor.h"
#include "jobs/gpu_jobs.h"
#include "k8s/pods.h"

/* Set the first three fields, zero the rest, and call gpu_owners_start(). */
struct gpu_owners {
    struct monitor *monitor;
    void (*changed)(void *context);
    void *context;

    struct pod_lister lister;
    json_t *pods; /* from the pod lister; may be NULL */
    json_t *gpu_jobs;
    const struct gpu_use *use;

    struct task *task;
    struct lookup *lookup; /* only the thread may use it while the task is busy */
};

/* `use` must stay valid until gpu_owners_stop(). */
void gpu_owners_start(struct gpu_owners *owners, struct event_base *base,
                      const struct gpu_use *use);
void gpu_owners_stop(struct gpu_owners *owners);

/* Whether the GPUs' processes must be read to find their owners. */
bool gpu_owners_need_processes(const struct run_config *config);

/* Starts the lookups that are needed. `changed` is called with each result. */
void gpu_owners_refresh(struct gpu_owners *owners);

/* Returns the owners that are known so far. Free them with holdings_clear(). */
struct holdings gpu_owners_list(const struct gpu_owners *owners);
