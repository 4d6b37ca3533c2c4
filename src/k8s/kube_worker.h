/* SPDX-License-Identifier: Apache-2.0 */
/* kube_worker: runs requests to the API server on a thread, one at a time, so that the server, DNS
 * or a credential plugin cannot block the event loop. A request shares nothing with the loop: it
 * gets its input in `brief`, and returns a reply. */
#pragma once

#include <event2/event.h>

#include "k8s/kube.h"

struct kube_worker;

struct kube_request {
    struct kube_worker *worker;
    struct kube *kube;
    json_t *input;
    struct kube_reply reply;
};

/* These are called on the loop's thread. Their arguments are borrowed. */
struct kube_worker_callbacks {
    void (*done)(void *context, const struct kube_request *request); /* it may send the next */
    void (*update)(void *context, json_t *update); /* needed only for kube_request_notify() */
    void *context;
};

struct kube_worker *kube_worker_new(struct event_base *base, const char *kubeconfig,
                                    struct kube_worker_callbacks callbacks);

/* Cancels any request, which takes up to a second. Accepts NULL. */
void kube_worker_free(struct kube_worker *worker);

bool kube_worker_is_busy(const struct kube_worker *worker);

/* The worker must not be busy. Takes over `input`, which must share no JSON value with other
 * code. */
void kube_worker_send(struct kube_worker *worker, void (*run)(struct kube_request *request),
                      json_t *input);

/* For the worker's thread. Passes `update` to the loop, and replaces one that is still unread. */
void kube_request_notify(struct kube_request *request, json_t *update);
bool kube_request_is_cancelled(const struct kube_request *request);
