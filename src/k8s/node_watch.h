/* SPDX-License-Identifier: Apache-2.0 */
/* node_watch: our own Node, kept current by one long watch. */
#pragma once

#include "base/loop.h"
#include "k8s/kube_worker.h"

struct node_watch;

/* `changed` is called when the node or the error has changed. */
struct node_watch *node_watch_new(const struct loop *loop, const char *kubeconfig, const char *name,
                                  void (*changed)(void *context), void *context);
void node_watch_free(struct node_watch *watch);

/* Lends the node as it was last seen, or returns NULL. */
json_t *node_watch_node(const struct node_watch *watch);

/* Takes a version that came by another request. */
void node_watch_take(struct node_watch *watch, json_t *node);

/* Why the node may be out of date, or NULL. */
const char *node_watch_error(const struct node_watch *watch);
