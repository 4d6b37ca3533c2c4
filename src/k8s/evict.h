/* SPDX-License-Identifier: Apache-2.0 */
/* evict: lists and evicts the pods that must end before a node is repaired. A function that takes
 * `kube` blocks, returns whether it succeeded, and overwrites *reply. */
#pragma once

#include "config/settings.h"
#include "k8s/kube.h"

/* A kind of pod that is not evicted unless a setting allows it, because something would be lost. */
struct evict_protection {
    const char *name; /* in ANNOTATION_EVICT_ALSO, and as an event's reason */
    const char *description;
    enum setting_id setting;
};

/* Returns the value of ANNOTATION_EVICT_ALSO for these settings, or NULL. The caller owns it. */
char *evict_also_text(const struct settings *settings);

/* Takes a pod from evict_list_pods(). Returns what protects it from eviction, or NULL. `also` is a
 * value of ANNOTATION_EVICT_ALSO, and may be NULL. */
const struct evict_protection *evict_find_protection(const json_t *pod, const char *also);

/* Lists the metadata of the pods on `node`, by "namespace/name". It leaves out DaemonSet pods,
 * static pods and pods that have ended, but includes terminating ones. evict_find_protection()
 * needs `with_volumes`, which downloads each whole pod. The caller owns *out. */
bool evict_list_pods(struct kube *kube, const char *node, bool with_volumes, json_t **out,
                     struct kube_reply *reply);

/* Lists the metadata of the Nodes that request eviction, by name. If `only` is not NULL, it lists
 * at most that Node. The caller owns *out. */
bool evict_list_requests(struct kube *kube, const char *only, json_t **out,
                         struct kube_reply *reply);

/* Takes a Node's metadata. Returns whether it has a sickbay mark that is not from a drill. */
bool evict_is_allowed(const json_t *node);

/* Lists those `pods` that the Node's request names and that are not terminating. The caller owns
 * the result. */
json_t *evict_choose(const json_t *node, json_t *pods);

/* Evicts the pod by its UID, so never a newer pod with the same name. It also succeeds if the pod
 * no longer exists. */
bool evict_pod(struct kube *kube, const json_t *pod, struct kube_reply *reply);

/* If a disruption budget blocked the eviction, returns its message (borrowed). Otherwise NULL. */
const char *evict_budget_in_reply(const struct kube_reply *reply);
