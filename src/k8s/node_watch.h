/* SPDX-License-Identifier: Apache-2.0 */
/* node_watch: our own Node, kept current by one long watch. */
#pragma once

#include "k8s/kube_worker.h"

struct mirror;

/* `changed` is called when the node or the trouble has. */
struct mirror *mirror_new(struct event_base *base, const char *kubeconfig, const char *name,
                          void (*changed)(void *context), void *context);
void mirror_free(struct mirror *mirror);

/* Lends the node as it was last seen, or returns NULL. */
json_t *mirror_node(const struct mirror *mirror);

/* Takes a version that came by another request. */
void mirror_take(struct mirror *mirror, json_t *node);

/* Why the node may be out of date, or NULL. */
const char *mirror_trouble(const struct mirror *mirror);
