/* SPDX-License-Identifier: Apache-2.0 */
#include "k8s/evict.h"

#include "base/json_path.h"
#include "base/mem.h"
#include "k8s/names.h"
#include "model/mark.h"

#define LIVE_PODS_OF_NODE                                                                  \
    "/api/v1/pods?fieldSelector=status.phase%%21%%3DSucceeded,status.phase%%21%%3DFailed," \
    "spec.nodeName%%3D%s"

/* Such a pod would start again on the same node. kubectl drain makes the same two tests. */
static bool is_daemon_or_static(const json_t *metadata)
{
    const json_t *owners = json_path_at(metadata, "ownerReferences");
    for (size_t i = 0; i < json_array_size(owners); i++) {
        const json_t *owner = json_array_get(owners, i);
        if (json_is_true(json_path_at(owner, "controller")) &&
            json_path_equals(owner, "kind", "DaemonSet"))
            return true;
    }
    return json_path_at(metadata, "annotations", "kubernetes.io/config.mirror") != NULL;
}

static bool add_pod(void *pods, json_t *pod)
{
    json_t *metadata = json_object_get(pod, "metadata");
    AUTO_FREE char *key =
        xasprintf("%s/%s", json_path_text(metadata, "namespace"), json_path_text(metadata, "name"));
    if (!is_daemon_or_static(metadata))
        json_object_set(pods, key, metadata);
    return true;
}

static bool add_node(void *nodes, json_t *node)
{
    json_t *metadata = json_object_get(node, "metadata");
    json_object_set(nodes, json_path_text(metadata, "name"), metadata);
    return true;
}

/* Requests only metadata: a pod's spec is large, and may contain a tenant's secrets. */
static bool list_metadata(struct kube *kube, const char *path,
                          bool (*add)(void *found, json_t *item), json_t **out,
                          struct kube_reply *reply)
{
    json_auto_t *found = json_object();
    if (!kube_list(kube, path, KUBE_AS_METADATA, false, (struct kube_reader){add, found}, reply))
        return false;
    *out = STEAL(found);
    return true;
}

static bool check_name(const char *name, struct kube_reply *reply)
{
    if (kube_is_name(name))
        return true;
    kube_reply_clear(reply);
    error_write(&reply->err, "\"%s\" cannot be a name in Kubernetes", name);
    return false;
}

bool evict_list_pods(struct kube *kube, const char *node, json_t **out, struct kube_reply *reply)
{
    AUTO_FREE char *path = xasprintf(LIVE_PODS_OF_NODE, node);
    return check_name(node, reply) && list_metadata(kube, path, add_pod, out, reply);
}

bool evict_list_requests(struct kube *kube, const char *only, json_t **out,
                         struct kube_reply *reply)
{
    AUTO_FREE char *path =
        xasprintf(KUBE_NODES "?labelSelector=" LABEL_REPAIR "%%3D" REPAIR_EVICTING "%s%s",
                  only ? "&fieldSelector=metadata.name%3D" : "", only ? only : "");
    return (!only || check_name(only, reply)) && list_metadata(kube, path, add_node, out, reply);
}

bool evict_is_allowed(const json_t *node)
{
    struct span rest = span_of(json_path_text(node, "annotations", ANNOTATION_MARKS));
    while (!span_empty(rest)) {
        struct span line = span_take_field(&rest, '\n');
        if (mark_parse(line, &(struct mark){0}) && !span_find(line, " drill="))
            return true;
    }
    return false;
}

static bool request_names_pod(const json_t *node, const char *key)
{
    struct span rest = span_of(json_path_text(node, "annotations", ANNOTATION_EVICT));
    while (!span_empty(rest)) {
        struct span line = span_trim(span_take_field(&rest, '\n'));
        if (span_equals(line, EVICT_ALL) || span_equals(line, key))
            return true;
    }
    return false;
}

json_t *evict_choose(const json_t *node, json_t *pods)
{
    json_t *chosen = json_array(), *pod;
    const char *key;
    json_object_foreach (pods, key, pod)
        if (!*json_path_text(pod, "deletionTimestamp") && request_names_pod(node, key))
            json_array_append(chosen, pod);
    return chosen;
}

bool evict_pod(struct kube *kube, const json_t *pod, struct kube_reply *reply)
{
    const char *name_space = json_path_text(pod, "namespace"), *name = json_path_text(pod, "name");
    if (!check_name(name_space, reply) || !check_name(name, reply))
        return false;

    AUTO_FREE char *path = xasprintf("/api/v1/namespaces/%s/pods/%s/eviction", name_space, name);
    // clang-format off
    json_auto_t *eviction = xcheck(json_pack("{ss ss s{ss ss} s{s{ss}}}",
        "apiVersion", "policy/v1",
        "kind", "Eviction",
        "metadata", "namespace", name_space, "name", name,
        "deleteOptions", "preconditions", "uid", json_path_text(pod, "uid")));
    // clang-format on
    return kube_post(kube, path, eviction, reply) || reply->status == KUBE_NOT_FOUND;
}

const char *evict_budget_in_reply(const struct kube_reply *reply)
{
    const json_t *cause = json_path_find(json_path_at(reply->body, "details", "causes"), "reason",
                                         "DisruptionBudget");
    return cause ? json_path_text(cause, "message") : NULL;
}
