/* SPDX-License-Identifier: Apache-2.0 */
#include "k8s/events.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/json_path.h"

struct k8s_events {
    struct kube_worker *worker;
    struct timer *retry;
    void (*refused)(const struct error *err);
    json_t *waiting;
    unsigned failures;
};

json_t *k8s_event_json(const struct k8s_event *event, const char *host, int64_t wall_ms)
{
    struct time_text now = clock_format(wall_ms);
    // clang-format off
    return xcheck(json_pack("{ss ss s{so ss} s{ss ss ss ss* ss*} ss ss ss s{ss ss*} ss ss si}",
        "apiVersion", "v1",
        "kind", "Event",
        "metadata",
            "name", json_sprintf("sickbay.%016" PRIx64, event->identity),
            "namespace", event->space ? event->space : "default",
        "involvedObject",
            "apiVersion", event->api_version,
            "kind", event->kind,
            "name", event->name,
            "namespace", event->space,
            "uid", event->uid,
        "type", event->warning ? "Warning" : "Normal",
        "reason", event->reason,
        "message", event->message,
        "source", "component", "sickbay", "host", host,
        "firstTimestamp", now.text,
        "lastTimestamp", now.text,
        "count", 1));
    // clang-format on
}

/* kubectl describe shows only the Events that have the pod's UID, which the kubelet does not give.
 * If we may not read it, the Event is still worth having. */
static bool identify_pod(struct kube *kube, json_t *pod, struct kube_reply *reply)
{
    AUTO_FREE char *path = xasprintf("/api/v1/namespaces/%s/pods/%s",
                                     json_path_text(pod, "namespace"), json_path_text(pod, "name"));
    if (kube_get(kube, path, reply))
        json_object_set_new(pod, "uid",
                            json_string(json_path_text(reply->body, "metadata", "uid")));
    return !kube_reply_is_passing(reply);
}

bool k8s_event_post(struct kube *kube, json_t *event, struct kube_reply *reply)
{
    json_t *object = json_path_at(event, "involvedObject");
    if (json_path_equals(object, "kind", "Pod") && !json_path_at(object, "uid") &&
        !identify_pod(kube, object, reply))
        return false;

    AUTO_FREE char *path =
        xasprintf("/api/v1/namespaces/%s/events", json_path_text(event, "metadata", "namespace"));
    return reply->ok = kube_post(kube, path, event, reply) || reply->status == KUBE_CONFLICT;
}

static void post(struct kube_request *request)
{
    k8s_event_post(request->kube, request->brief, &request->reply);
}

static void send_next(void *argument)
{
    struct k8s_events *events = argument;
    if (!json_array_size(events->waiting) || kube_worker_is_busy(events->worker))
        return;
    json_t *event = json_incref(json_array_get(events->waiting, 0));
    json_array_remove(events->waiting, 0);
    kube_worker_send(events->worker, post, event);
}

static void on_posted(void *context, const struct kube_request *request)
{
    struct k8s_events *events = context;
    const struct kube_reply *reply = &request->reply;
    if (kube_reply_is_passing(reply)) {
        json_array_insert_new(events->waiting, 0, json_deep_copy(request->brief));
        timer_set(events->retry, kube_back_off_ms(events->failures++, reply));
        return;
    }
    if (!reply->ok)
        events->refused(&reply->err);
    events->failures = 0;
    timer_set(events->retry, 0);
}

struct k8s_events *k8s_events_new(const struct loop *loop, const char *kubeconfig,
                                  void (*refused)(const struct error *err))
{
    struct k8s_events *events = xcalloc(1, sizeof *events);
    *events = (struct k8s_events){
        kube_worker_new(loop->base, kubeconfig,
                        (struct kube_worker_callbacks){on_posted, NULL, events}),
        timer_new(loop, send_next, events), refused, json_array()};
    return events;
}

void k8s_events_free(struct k8s_events *events)
{
    if (!events)
        return;
    kube_worker_free(events->worker);
    timer_free(events->retry);
    json_decref(events->waiting);
    free(events);
}

void k8s_events_add(struct k8s_events *events, json_t *event)
{
    json_array_append_new(events->waiting, event);
    while (json_array_size(events->waiting) > K8S_EVENTS_WAITING_MAX)
        json_array_remove(events->waiting, 0);
    if (!timer_is_set(events->retry))
        timer_set(events->retry, 0);
}
