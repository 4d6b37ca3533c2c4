/* SPDX-License-Identifier: Apache-2.0 */
#include "usage/gpu_owners.h"

#include <stdlib.h>

#include "base/json_path.h"
#include "k8s/device_plugin/devices.h"

struct lookup {
    struct settings settings;
    struct job_reader job_reader;
    struct gpu_use use;
    json_t *gpu_jobs;
};

static bool has_pods(const struct run_config *config)
{
    return run_config_flag(config, SETTING_KUBERNETES_ENABLED) ||
           run_config_flag(config, SETTING_KUBERNETES_PROXY);
}

bool gpu_owners_need_processes(const struct run_config *config)
{
    return run_config_flag(config, SETTING_SLURM_ENABLED) || !has_pods(config);
}

/* Pods keep running while the kubelet restarts, so after an error the last list is kept. */
static void on_pods(void *context, json_t *held, const struct error *err UNUSED)
{
    struct gpu_owners *owners = context;
    if (!held)
        return;
    json_decref(owners->pods);
    owners->pods = json_incref(held);
    owners->changed(owners->context);
}

static void look_up(void *argument)
{
    struct lookup *lookup = argument;
    gpu_jobs_look_up(lookup->gpu_jobs, &lookup->use, &lookup->job_reader);
}

static void on_looked_up(void *context, bool ended UNUSED)
{
    struct gpu_owners *owners = context;
    json_object_update(owners->gpu_jobs, owners->lookup->gpu_jobs);
    json_object_clear(owners->lookup->gpu_jobs);
    owners->changed(owners->context);
}

void gpu_owners_refresh(struct gpu_owners *owners)
{
    const struct run_config *config = monitor_config(owners->monitor);
    struct error ignored; /* affected_pods.c reports kubelet errors, when they matter */
    if (has_pods(config) && monitor_state(owners->monitor)->gpu_count)
        pod_lister_ask(&owners->lister, run_config_text(config, SETTING_KUBERNETES_KUBELET_DIR),
                       &ignored);
    if (!gpu_jobs_prune(owners->gpu_jobs, owners->use) || task_is_busy(owners->task))
        return;

    struct lookup *lookup = owners->lookup;
    settings_copy(&lookup->settings, &config->settings);
    lookup->use = *owners->use;
    task_start(owners->task, look_up, lookup);
}

struct holdings gpu_owners_list(const struct gpu_owners *owners)
{
    struct holdings holdings = {0};
    const char *pod;
    const json_t *ids;
    json_object_foreach (owners->pods, pod, ids) {
        AUTO_FREE char *owner = xasprintf(OWNER_POD "%s", pod);
        AUTO_FREE char *alias = xasprintf(OWNER_POD "%s", basename(pod));
        for (size_t i = 0; i < json_array_size(ids); i++) {
            const struct gpu_state *gpu = devices_find_gpu(
                monitor_state(owners->monitor), json_path_string(json_array_get(ids, i)));
            if (gpu)
                holdings_add(&holdings, &gpu->pci, owner, alias);
        }
    }
    gpu_jobs_add_holdings(owners->gpu_jobs, owners->use, &holdings);
    return holdings;
}

void gpu_owners_start(struct gpu_owners *owners, struct event_base *base, const struct gpu_use *use)
{
    owners->lister = (struct pod_lister){base, on_pods, owners};
    owners->gpu_jobs = json_object();
    owners->use = use;
    owners->task = task_new(base, on_looked_up, owners);
    owners->lookup = xcalloc(1, sizeof *owners->lookup);
    owners->lookup->job_reader.settings = &owners->lookup->settings;
    owners->lookup->gpu_jobs = json_object();
}

void gpu_owners_stop(struct gpu_owners *owners)
{
    pod_lister_stop(&owners->lister);
    task_free(owners->task);
    settings_clear(&owners->lookup->settings);
    json_decref(owners->lookup->gpu_jobs);
    free(owners->lookup);
    json_decref(owners->gpu_jobs);
    json_decref(owners->pods);
}
