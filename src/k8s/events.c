/* SPDX-License-Identifier: Apache-2.0 */
#include "k8s/events.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/json_path.h"

json_t *k8s_event_json(const struct k8s_event *event, const char *host, int64_t wall_ms)
{
    struct time_text now = clock_format(wall_ms);
    // clang-format off
    return xcheck(json_pack("{ss ss s{so ss} s{ss ss ss ss* ss*} ss ss ss s{ss ss*} ss ss si}",
        "apiVersion", "v1",
        "kind", "Event",
        "metadata",
            "name", json_sprintf("sickbay.%016" PRIx64, event->identity),
            "namespace", event->name_space ? event->name_space : "default",
        "involvedObject",
            "apiVersion", event->api_version,
            "kind", event->kind,
            "name", event->name,
            "namespace", event->name_space,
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

/* Adds the pod's UID. The kubelet does not report it, and kubectl describe shows only Events that
 * have it. Returns false on a transient error. After any other error, post without the UID. */
static bool identify_pod(struct kube *kube, json_t *pod, struct kube_reply *reply)
{
    AUTO_FREE char *path = xasprintf("/api/v1/namespaces/%s/pods/%s",
                                     json_path_text(pod, "namespace"), json_path_text(pod, "name"));
    if (kube_get(kube, path, reply))
        json_object_set_new(pod, "uid",
                            json_string(json_path_text(reply->body, "metadata", "uid")));
    return !kube_reply_is_transient(reply);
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
