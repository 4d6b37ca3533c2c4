/* SPDX-License-Identifier: Apache-2.0 */
/* gpu_owners: keeps up with the pods and Slurm jobs that hold the GPUs. The kubelet names the
 * first. The second take a reading of the processes, made on a thread and only when a new one
 * appears. */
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
    json_t *pods; /* as the lister gives them; may be NULL */
    json_t *gpu_jobs;
    const struct gpu_use *use;

    struct task *task;
    struct lookup *lookup; /* the thread's while the task is busy */
};

/* `use` is borrowed for good. */
void gpu_owners_start(struct gpu_owners *owners, struct event_base *base,
                      const struct gpu_use *use);
void gpu_owners_stop(struct gpu_owners *owners);

/* Whether the GPUs' processes are of any interest. */
bool gpu_owners_need_processes(const struct run_config *config);

/* Asks what needs asking, and calls `changed` for each answer. */
void gpu_owners_refresh(struct gpu_owners *owners);

/* As far as they are known. Release them with holdings_clear(). */
struct holdings gpu_owners_list(const struct gpu_owners *owners);
