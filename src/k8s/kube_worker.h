/* SPDX-License-Identifier: Apache-2.0 */
/* kube_worker: runs errands to the API server on a thread of its own, one at a time, so that
 * neither that server nor DNS nor a credential plugin can hold up the event loop. An errand shares
 * nothing with the loop: it is handed its brief, and hands back its reply. */
#pragma once

#include <event2/event.h>

#include "k8s/kube.h"

struct courier;

struct errand {
    struct courier *courier;
    struct kube *kube;
    json_t *brief;
    struct kube_reply reply;
};

/* These are called on the loop's thread, and borrow their argument. */
struct courier_role {
    void (*done)(void *context, const struct errand *errand); /* it may send the next */
    void (*news)(void *context, json_t *news);                /* needed only if errands post */
    void *context;
};

struct courier *courier_new(struct event_base *base, const char *kubeconfig,
                            struct courier_role role);

/* Abandons any errand, which takes up to a second. Accepts NULL. */
void courier_free(struct courier *courier);

bool courier_is_busy(const struct courier *courier);

/* It must not be busy. Takes over `brief`, no part of which may be in other use. */
void courier_send(struct courier *courier, void (*run)(struct errand *errand), json_t *brief);

/* From an errand: hands over `news`, in place of any that the loop has not taken yet. */
void errand_post(struct errand *errand, json_t *news);
bool errand_is_abandoned(const struct errand *errand);
