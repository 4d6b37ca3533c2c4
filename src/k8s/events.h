/* SPDX-License-Identifier: Apache-2.0 */
/* events: builds and posts Kubernetes Events. */
#pragma once

#include "k8s/kube.h"

struct k8s_event {
    const char *api_version, *kind, *name; /* of what it is about */
    const char *namespace;                 /* its namespace; NULL for a Node */
    const char *uid;                       /* if NULL, a Pod's is looked up */
    const char *reason, *message;
    bool warning;
    uint64_t identity; /* the server keeps one Event for each, so a repeat does no harm */
};

/* The caller owns the result. `host` may be NULL. */
json_t *k8s_event_json(const struct k8s_event *event, const char *host, int64_t wall_ms);

/* Blocks. An Event that is there already counts as posted. */
bool k8s_event_post(struct kube *kube, json_t *event, struct kube_reply *reply);
