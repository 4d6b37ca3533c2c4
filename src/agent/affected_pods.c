/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/affected_pods.h"

#include "agent/logger.h"
#include "base/clock.h"
#include "judge/findings.h"
#include "k8s/device_plugin/devices.h"

enum {
    ASK_EVERY_MS = 10000,
    PODS_MAX = 256, /* named for one GPU */
};

static json_t *holders_of(const struct node_state *state, gpu_set gpus, json_t *held)
{
    json_t *pods = json_array();
    const char *pod;
    const json_t *ids;
    json_object_foreach (held, pod, ids) {
        bool holds = false;
        for (size_t i = 0; i < json_array_size(ids); i++)
            holds |=
                (gpus & gpu_set_of(state, devices_find_gpu(state, json_string_value(json_array_get(
                                                                      ids, i))))) != 0;
        if (holds && json_array_size(pods) < PODS_MAX)
            json_array_append_new(pods, json_string(pod));
    }
    return pods;
}

/* Adds to `warned` each pod that has had its Event, now or before. */
static void warn(struct tenants *tenants, const struct finding *finding, const struct fault *fault,
                 const json_t *pods, json_t *warned)
{
    for (size_t i = 0; fault->state == FINDING_ACTIVE && i < json_array_size(pods); i++) {
        const char *pod = json_string_value(json_array_get(pods, i));
        AUTO_FREE char *key = xasprintf("%s %s", pod, finding->subject);
        if (json_object_get(tenants->warned, key) ||
            herald_warn_pod(tenants->herald, pod, finding, fault->began_age_ms))
            json_object_set_new(warned, key, json_true());
    }
}

static void complain_once(struct tenants *tenants, const struct error *err)
{
    if (!tenants->complained)
        log_message("WARNING", "cannot name the pods on a bad GPU: %s", err->text);
    tenants->complained = true;
}

/* A GPU's first finding is its gravest, and speaks for the rest. */
static void hear(void *context, json_t *held, const struct error *err)
{
    struct tenants *tenants = context;
    struct keeper *keeper = tenants->herald->keeper;
    if (!held) {
        complain_once(tenants, err);
        return;
    }

    json_t *by_subject = json_object(), *warned = json_object();
    AUTO(node_report_clear) struct node_report report = {0};
    keeper_node_report(keeper, &report);
    for (const struct finding *finding = report.findings;
         finding < report.findings + report.finding_count; finding++) {
        const struct fault *fault = node_state_find_finding(keeper->state, finding);
        gpu_set gpus = fault_gpus(keeper->state, fault);
        if (!gpus || !finding_is_unhealthy(finding) || finding->drill ||
            json_object_get(by_subject, finding->subject))
            continue;
        json_t *pods = holders_of(keeper->state, gpus, held);
        warn(tenants, finding, fault, pods, warned);
        json_object_set_new(by_subject, finding->subject, pods);
    }
    keeper_set_pods(keeper, by_subject);
    json_decref(tenants->warned);
    tenants->warned = warned;
    tenants->complained = false;
}

void tenants_start(struct tenants *tenants, struct event_base *base, struct herald *herald)
{
    *tenants = (struct tenants){herald, {base, hear, tenants}};
}

void tenants_stop(struct tenants *tenants)
{
    pod_lister_stop(&tenants->lister);
    json_decref(tenants->warned);
}

void tenants_review(struct tenants *tenants)
{
    struct keeper *keeper = tenants->herald->keeper;
    gpu_set was = tenants->bad;
    tenants->bad = 0;
    for (size_t i = 0; i < keeper->state->fault_count; i++)
        if (fault_status(keeper->state->faults[i]) == STATUS_UNHEALTHY &&
            !keeper->state->faults[i]->key.drill)
            tenants->bad |= fault_gpus(keeper->state, keeper->state->faults[i]);

    if (was && !tenants->bad) {
        keeper_set_pods(keeper, NULL);
        json_decref(STEAL(tenants->warned));
    }
    if (!tenants->bad || (tenants->bad == was && clock_uptime_ms() < tenants->ask_ms))
        return;

    struct error err;
    tenants->ask_ms = clock_uptime_ms() + ASK_EVERY_MS;
    if (pod_lister_ask(&tenants->lister, site_text(keeper->site, SETTING_KUBERNETES_KUBELET_DIR),
                       &err) < 0)
        complain_once(tenants, &err);
}
