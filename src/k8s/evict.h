/* SPDX-License-Identifier: Apache-2.0 */
/* evict: the work on a Node, which must end before the node is repaired, and the eviction that a
 * Node may ask for. A call that takes `kube` blocks, returns whether it succeeded, and replaces
 * what was in *reply. */
#pragma once

#include "k8s/kube.h"

/* The pods bound to `node`, as they are now: the metadata of each, keyed by "namespace/name". Those
 * of a DaemonSet, static ones and those that have ended are not work; one that is terminating still
 * is. The caller owns *out. */
bool evict_list_work(struct kube *kube, const char *node, json_t **out, struct kube_reply *reply);

/* The Nodes that ask for eviction now: the metadata of each, keyed by its name. With `only`, no
 * other is listed. The caller owns *out. */
bool evict_list_requests(struct kube *kube, const char *only, json_t **out,
                         struct kube_reply *reply);

/* Whether the Node has a mark of ours that is not a drill's. */
bool evict_is_allowed(const json_t *node);

/* Lists what the Node names of its own work, less what is terminating already. The caller owns the
 * result. */
json_t *evict_choose(const json_t *node, json_t *pods);

/* Evicts that very pod, and never a later one of its name. One that is gone counts as evicted. */
bool evict_pod(struct kube *kube, const json_t *pod, struct kube_reply *reply);

/* Lends what the reply says of a disruption budget; or returns NULL if none is in the way. */
const char *evict_budget_in_reply(const struct kube_reply *reply);
