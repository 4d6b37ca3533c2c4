/* SPDX-License-Identifier: Apache-2.0 */
#include "k8s/evict.h"

#include "base/json_path.h"
#include "base/mem.h"
#include "k8s/names.h"
#include "model/mark.h"

#define LIVE_PODS_OF_NODE                                                                  \
    "/api/v1/pods?fieldSelector=status.phase%%21%%3DSucceeded,status.phase%%21%%3DFailed," \
    "spec.nodeName%%3D%s"

/* With "true", a pod's author tells cluster-autoscaler that an eviction loses nothing. */
#define ANNOTATION_SAFE_TO_EVICT "cluster-autoscaler.kubernetes.io/safe-to-evict"

enum {
    NO_CONTROLLER,
    EMPTY_DIR,
};

static const struct evict_protection protections[] = {
    [NO_CONTROLLER] = {"no-controller", "no controller", SETTING_REPAIR_EVICT_NO_CONTROLLER},
    [EMPTY_DIR] = {"empty-dir", "an emptyDir on disk", SETTING_REPAIR_EVICT_EMPTY_DIR},
};

static bool has_line(const char *text, const char *line)
{
    for (struct span rest = span_of(text); !span_empty(rest);)
        if (span_equals(span_trim(span_take_field(&rest, '\n')), line))
            return true;
    return false;
}

char *evict_also_text(const struct settings *settings)
{
    json_auto_t *names = json_array();
    for (size_t i = 0; i < ARRAY_LEN(protections); i++)
        if (settings_flag(settings, protections[i].setting))
            json_array_append_new(names, json_string(protections[i].name));
    return json_array_size(names) ? json_path_join(names, "\n") : NULL;
}

const struct evict_protection *evict_find_protection(const json_t *pod, const char *also)
{
    if (*json_path_text(pod, "deletionTimestamp") ||
        json_path_equals(json_path_at(pod, "annotations"), ANNOTATION_SAFE_TO_EVICT, "true"))
        return NULL;
    for (size_t i = 0; i < ARRAY_LEN(protections); i++)
        if (json_is_true(json_path_at(pod, protections[i].name)) &&
            !has_line(also ? also : "", protections[i].name))
            return &protections[i];
    return NULL;
}

static const json_t *find_controller(const json_t *metadata)
{
    const json_t *owners = json_path_at(metadata, "ownerReferences");
    for (size_t i = 0; i < json_array_size(owners); i++)
        if (json_is_true(json_path_at(json_array_get(owners, i), "controller")))
            return json_array_get(owners, i);
    return NULL;
}

/* The media Memory, HugePages and HugePages-SIZE are not on disk. */
static bool has_empty_dir_on_disk(const json_t *pod)
{
    const json_t *volumes = json_path_at(pod, "spec", "volumes");
    for (size_t i = 0; i < json_array_size(volumes); i++) {
        const json_t *empty_dir = json_path_at(json_array_get(volumes, i), "emptyDir");
        struct span medium = span_of(json_path_text(empty_dir, "medium"));
        if (json_is_object(empty_dir) && !span_equals(medium, "Memory") &&
            !span_starts(medium, "HugePages"))
            return true;
    }
    return false;
}

/* A DaemonSet's pod or a static pod would start again on the same node. kubectl drain makes the
 * same tests. Only the metadata is kept, with a flag added for each protection. */
static bool add_pod(void *pods, json_t *pod)
{
    json_t *metadata = json_object_get(pod, "metadata");
    const json_t *controller = find_controller(metadata);
    if (json_path_equals(controller, "kind", "DaemonSet") ||
        json_path_at(metadata, "annotations", "kubernetes.io/config.mirror"))
        return true;

    AUTO_FREE char *key =
        xasprintf("%s/%s", json_path_text(metadata, "namespace"), json_path_text(metadata, "name"));
    json_object_set_new(metadata, protections[NO_CONTROLLER].name, json_boolean(!controller));
    json_object_set_new(metadata, protections[EMPTY_DIR].name,
                        json_boolean(has_empty_dir_on_disk(pod)));
    json_object_set(pods, key, metadata);
    return true;
}

static bool add_node(void *nodes, json_t *node)
{
    json_t *metadata = json_object_get(node, "metadata");
    json_object_set(nodes, json_path_text(metadata, "name"), metadata);
    return true;
}

static bool list_metadata(struct kube *kube, const char *path, const char *accept,
                          bool (*add)(void *found, json_t *item), json_t **out,
                          struct kube_reply *reply)
{
    json_auto_t *found = json_object();
    if (!kube_list(kube, path, accept, false, (struct kube_reader){add, found}, reply))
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

/* A pod's spec is large, and may contain a tenant's secrets, so it is requested only if needed. */
bool evict_list_pods(struct kube *kube, const char *node, bool with_volumes, json_t **out,
                     struct kube_reply *reply)
{
    AUTO_FREE char *path = xasprintf(LIVE_PODS_OF_NODE, node);
    return check_name(node, reply) &&
           list_metadata(kube, path, with_volumes ? NULL : KUBE_AS_METADATA, add_pod, out, reply);
}

bool evict_list_requests(struct kube *kube, const char *only, json_t **out,
                         struct kube_reply *reply)
{
    AUTO_FREE char *path =
        xasprintf(KUBE_NODES "?labelSelector=" LABEL_REPAIR "%%3D" REPAIR_EVICTING "%s%s",
                  only ? "&fieldSelector=metadata.name%3D" : "", only ? only : "");
    return (!only || check_name(only, reply)) &&
           list_metadata(kube, path, KUBE_AS_METADATA, add_node, out, reply);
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

json_t *evict_choose(const json_t *node, json_t *pods)
{
    json_t *chosen = json_array(), *pod;
    const char *key, *request = json_path_text(node, "annotations", ANNOTATION_EVICT);
    json_object_foreach (pods, key, pod)
        if (!*json_path_text(pod, "deletionTimestamp") &&
            (has_line(request, EVICT_ALL) || has_line(request, key)))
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
