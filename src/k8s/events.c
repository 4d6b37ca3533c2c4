/* SPDX-License-Identifier: Apache-2.0 */
#include "k8s/events.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/json_path.h"
#include "base/timer.h"

struct notices {
    struct courier *courier;
    struct event *retry;
    void (*refused)(const struct error *err);
    json_t *waiting;
    unsigned failures;
};

json_t *notice_event(const struct notice *notice, const char *host)
{
    struct time_text now = clock_format(clock_wall_ms());
    // clang-format off
    return xcheck(json_pack("{ss ss s{so ss} s{ss ss ss ss* ss*} ss ss ss s{ss ss*} ss ss si}",
        "apiVersion", "v1",
        "kind", "Event",
        "metadata",
            "name", json_sprintf("sickbay.%016" PRIx64, notice->identity),
            "namespace", notice->space ? notice->space : "default",
        "involvedObject",
            "apiVersion", notice->api_version,
            "kind", notice->kind,
            "name", notice->name,
            "namespace", notice->space,
            "uid", notice->uid,
        "type", notice->warning ? "Warning" : "Normal",
        "reason", notice->reason,
        "message", notice->message,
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
    AUTO_FREE char *path = xasprintf("/api/v1/namespaces/%s/pods/%s", tree_text(pod, "namespace"),
                                     tree_text(pod, "name"));
    if (kube_get(kube, path, reply))
        json_object_set_new(pod, "uid", json_string(tree_text(reply->body, "metadata", "uid")));
    return !kube_reply_is_passing(reply);
}

bool notice_post(struct kube *kube, json_t *event, struct kube_reply *reply)
{
    json_t *object = tree_at(event, "involvedObject");
    if (tree_says(object, "kind", "Pod") && !tree_at(object, "uid") &&
        !identify_pod(kube, object, reply))
        return false;

    AUTO_FREE char *path =
        xasprintf("/api/v1/namespaces/%s/events", tree_text(event, "metadata", "namespace"));
    return reply->ok = kube_post(kube, path, event, reply) || reply->status == KUBE_CONFLICT;
}

static void post(struct errand *errand)
{
    notice_post(errand->kube, errand->brief, &errand->reply);
}

static void send_next(int fd UNUSED, short what UNUSED, void *argument)
{
    struct notices *notices = argument;
    if (!json_array_size(notices->waiting) || courier_is_busy(notices->courier))
        return;
    json_t *event = json_incref(json_array_get(notices->waiting, 0));
    json_array_remove(notices->waiting, 0);
    courier_send(notices->courier, post, event);
}

static void on_posted(void *context, const struct errand *errand)
{
    struct notices *notices = context;
    const struct kube_reply *reply = &errand->reply;
    if (kube_reply_is_passing(reply)) {
        json_array_insert_new(notices->waiting, 0, json_deep_copy(errand->brief));
        timer_set(notices->retry, kube_back_off_ms(notices->failures++, reply));
        return;
    }
    if (!reply->ok)
        notices->refused(&reply->err);
    notices->failures = 0;
    timer_set(notices->retry, 0);
}

struct notices *notices_new(struct event_base *base, const char *kubeconfig,
                            void (*refused)(const struct error *err))
{
    struct notices *notices = xcalloc(1, sizeof *notices);
    *notices = (struct notices){
        courier_new(base, kubeconfig, (struct courier_role){on_posted, NULL, notices}),
        xcheck(evtimer_new(base, send_next, notices)), refused, json_array()};
    return notices;
}

void notices_free(struct notices *notices)
{
    if (!notices)
        return;
    courier_free(notices->courier);
    event_free(notices->retry);
    json_decref(notices->waiting);
    free(notices);
}

void notices_add(struct notices *notices, json_t *event)
{
    json_array_append_new(notices->waiting, event);
    while (json_array_size(notices->waiting) > NOTICES_WAITING_MAX)
        json_array_remove(notices->waiting, 0);
    if (!evtimer_pending(notices->retry, NULL))
        timer_set(notices->retry, 0);
}
