/* SPDX-License-Identifier: Apache-2.0 */
#include "usage/gpu_owners.h"

#include <stdlib.h>

#include "base/json_path.h"
#include "k8s/device_plugin/devices.h"

struct lookup {
    struct settings settings;
    struct scout scout;
    struct gpu_use use;
    json_t *claims;
};

static bool has_pods(const struct site *site)
{
    return site_flag(site, SETTING_KUBERNETES_ENABLED) || site_flag(site, SETTING_KUBERNETES_PROXY);
}

bool owners_want_users(const struct site *site)
{
    return site_flag(site, SETTING_SLURM_ENABLED) || !has_pods(site);
}

/* Pods outlive a restart of the kubelet, so its last word stands. */
static void on_pods(void *context, json_t *held, const struct error *err UNUSED)
{
    struct owners *owners = context;
    if (!held)
        return;
    json_decref(owners->pods);
    owners->pods = json_incref(held);
    owners->changed(owners->context);
}

static void look_up(void *argument)
{
    struct lookup *lookup = argument;
    claims_look_up(lookup->claims, &lookup->use, &lookup->scout);
}

static void on_looked_up(void *context, bool ended UNUSED)
{
    struct owners *owners = context;
    json_object_update(owners->claims, owners->lookup->claims);
    json_object_clear(owners->lookup->claims);
    owners->changed(owners->context);
}

void owners_refresh(struct owners *owners)
{
    const struct site *site = owners->keeper->site;
    struct error ignored; /* tenants complains of the kubelet, when it matters */
    if (has_pods(site) && owners->keeper->state->gpu_count)
        pod_lister_ask(&owners->lister, site_text(site, SETTING_KUBERNETES_KUBELET_DIR), &ignored);
    if (!claims_tidy(owners->claims, owners->use) || task_is_busy(owners->task))
        return;

    struct lookup *lookup = owners->lookup;
    settings_copy(&lookup->settings, &site->settings);
    lookup->use = *owners->use;
    task_start(owners->task, look_up, lookup);
}

struct holdings owners_list(const struct owners *owners)
{
    struct holdings holdings = {0};
    const char *pod;
    const json_t *ids;
    json_object_foreach (owners->pods, pod, ids) {
        AUTO_FREE char *owner = xasprintf(OWNER_POD "%s", pod);
        AUTO_FREE char *alias = xasprintf(OWNER_POD "%s", basename(pod));
        for (size_t i = 0; i < json_array_size(ids); i++) {
            const struct gpu_state *gpu =
                devices_find_gpu(owners->keeper->state, tree_string(json_array_get(ids, i)));
            if (gpu)
                holdings_add(&holdings, &gpu->pci, owner, alias);
        }
    }
    claims_add_holdings(owners->claims, owners->use, &holdings);
    return holdings;
}

void owners_start(struct owners *owners, struct event_base *base, const struct gpu_use *use)
{
    owners->lister = (struct pod_lister){base, on_pods, owners};
    owners->claims = json_object();
    owners->use = use;
    owners->task = task_new(base, on_looked_up, owners);
    owners->lookup = xcalloc(1, sizeof *owners->lookup);
    owners->lookup->scout.settings = &owners->lookup->settings;
    owners->lookup->claims = json_object();
}

void owners_stop(struct owners *owners)
{
    pod_lister_stop(&owners->lister);
    task_free(owners->task);
    settings_clear(&owners->lookup->settings);
    json_decref(owners->lookup->claims);
    free(owners->lookup);
    json_decref(owners->claims);
    json_decref(owners->pods);
}
