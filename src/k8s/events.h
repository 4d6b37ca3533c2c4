/* SPDX-License-Identifier: Apache-2.0 */
/* events: Kubernetes Events. They are posted in order, and wait out an API server that is away. */
#pragma once

#include "k8s/kube_worker.h"

enum {
    NOTICES_WAITING_MAX = 256 /* past that, the oldest are dropped */
};

struct notice {
    const char *api_version, *kind, *name; /* of what it is about */
    const char *space;                     /* its namespace; NULL for a Node */
    const char *uid;                       /* if NULL, a Pod's is looked up */
    const char *reason, *message;
    bool warning;
    uint64_t identity; /* the server keeps one Event for each, so a repeat does no harm */
};

/* The caller owns the result. `host` may be NULL. */
json_t *notice_event(const struct notice *notice, const char *host);

/* Blocks. An Event that is there already counts as posted. */
bool notice_post(struct kube *kube, json_t *event, struct kube_reply *reply);

struct notices;

/* `refused` hears of each that the server will never take. */
struct notices *notices_new(struct event_base *base, const char *kubeconfig,
                            void (*refused)(const struct error *err));
void notices_free(struct notices *notices); /* accepts NULL */

/* Takes over the Event. */
void notices_add(struct notices *notices, json_t *event);
