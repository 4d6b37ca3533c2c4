/* SPDX-License-Identifier: Apache-2.0 */
#include "k8s/affected_pods.h"

#include "engine/logger.h"
#include "k8s/device_plugin/devices.h"

enum {
    LIST_EVERY_MS = 10000,
    PODS_MAX = 256, /* listed for one GPU */
};

static json_t *pods_using(const struct node_state *state, gpu_set gpus, json_t *pod_devices)
{
    json_t *pods = json_array();
    const char *pod;
    const json_t *ids;
    json_object_foreach (pod_devices, pod, ids) {
        gpu_set used = 0;
        for (size_t i = 0; i < json_array_size(ids); i++) {
            const char *id = json_string_value(json_array_get(ids, i));
            used |= gpu_set_of(state, devices_find_gpu(state, id));
        }
        if ((used & gpus) && json_array_size(pods) < PODS_MAX)
            json_array_append_new(pods, json_string(pod));
    }
    return pods;
}

/* Posts an Event on each pod that has had none. Adds all the pods that have one to `warned`. */
static void warn(struct affected_pods *affected, const struct finding *finding,
                 const struct fault *fault, const json_t *pods, json_t *warned)
{
    for (size_t i = 0; fault->state == FINDING_ACTIVE && i < json_array_size(pods); i++) {
        const char *pod = json_string_value(json_array_get(pods, i));
        AUTO_FREE char *key = xasprintf("%s %s", pod, finding->subject);
        if (json_object_get(affected->warned, key) ||
            action_log_warn_pod(affected->action_log, pod, finding, fault->began_age_ms))
            json_object_set_new(warned, key, json_true());
    }
}

static void log_error_once(struct affected_pods *affected, const struct error *err)
{
    if (!affected->has_logged_error)
        log_message("WARNING", "cannot list the pods on an unhealthy GPU: %s", err->text);
    affected->has_logged_error = true;
}

/* A GPU's first finding is its most serious, so only that one is used. */
static void on_pods_listed(void *context, json_t *pod_devices, const struct error *err)
{
    struct affected_pods *affected = context;
    struct monitor *monitor = affected->monitor;
    if (!pod_devices) {
        log_error_once(affected, err);
        return;
    }

    json_t *by_subject = json_object(), *warned = json_object();
    AUTO(node_report_clear) struct node_report report = {0};
    monitor_node_report(monitor, &report);
    for (const struct finding *finding = report.findings;
         finding < report.findings + report.finding_count; finding++) {
        const struct fault *fault = node_state_find_finding(monitor_state(monitor), finding);
        gpu_set gpus = fault_gpus(monitor_state(monitor), fault);
        if (!gpus || !finding_is_unhealthy(finding) || finding->drill ||
            json_object_get(by_subject, finding->subject))
            continue;
        json_t *pods = pods_using(monitor_state(monitor), gpus, pod_devices);
        warn(affected, finding, fault, pods, warned);
        json_object_set_new(by_subject, finding->subject, pods);
    }
    monitor_set_pods(monitor, by_subject);
    json_decref(affected->warned);
    affected->warned = warned;
    affected->has_logged_error = false;
}

void affected_pods_start(struct affected_pods *affected, const struct loop *loop,
                         struct monitor *monitor, struct action_log *action_log)
{
    *affected = (struct affected_pods){monitor, action_log, {loop->base, on_pods_listed, affected}};
}

void affected_pods_stop(struct affected_pods *affected)
{
    pod_lister_stop(&affected->lister);
    json_decref(affected->warned);
}

void affected_pods_review(struct affected_pods *affected)
{
    struct monitor *monitor = affected->monitor;
    const struct node_state *state = monitor_state(monitor);
    gpu_set was = affected->bad;
    affected->bad = 0;
    for (size_t i = 0; i < state->fault_count; i++)
        if (fault_status(state->faults[i]) == STATUS_UNHEALTHY && !state->faults[i]->key.drill)
            affected->bad |= fault_gpus(state, state->faults[i]);

    if (was && !affected->bad) {
        monitor_set_pods(monitor, NULL);
        json_decref(STEAL(affected->warned));
    }
    if (!affected->bad ||
        (affected->bad == was && monitor_clock(monitor)->uptime_ms() < affected->next_list_ms))
        return;

    struct error err;
    affected->next_list_ms = monitor_clock(monitor)->uptime_ms() + LIST_EVERY_MS;
    if (pod_lister_ask(&affected->lister,
                       run_config_text(monitor_config(monitor), SETTING_KUBERNETES_KUBELET_DIR),
                       &err) < 0)
        log_error_once(affected, &err);
}
