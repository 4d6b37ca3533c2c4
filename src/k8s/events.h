/* SPDX-License-Identifier: Apache-2.0 */
/* events: Kubernetes Events. They are posted in order, and queued while the API server is down. */
#pragma once

#include "base/loop.h"
#include "k8s/kube_worker.h"

enum {
    K8S_EVENTS_WAITING_MAX = 256 /* past that, the oldest are dropped */
};

struct k8s_event {
    const char *api_version, *kind, *name; /* of what it is about */
    const char *space;                     /* its namespace; NULL for a Node */
    const char *uid;                       /* if NULL, a Pod's is looked up */
    const char *reason, *message;
    bool warning;
    uint64_t identity; /* the server keeps one Event for each, so a repeat does no harm */
};

/* The caller owns the result. `host` may be NULL. */
json_t *k8s_event_json(const struct k8s_event *event, const char *host, int64_t wall_ms);

/* Blocks. An Event that is there already counts as posted. */
bool k8s_event_post(struct kube *kube, json_t *event, struct kube_reply *reply);

struct k8s_events;

/* `refused` is called for each Event that the server rejects for good. */
struct k8s_events *k8s_events_new(const struct loop *loop, const char *kubeconfig,
                                  void (*refused)(const struct error *err));
void k8s_events_free(struct k8s_events *events); /* accepts NULL */

/* Takes over the Event. */
void k8s_events_add(struct k8s_events *events, json_t *event);
