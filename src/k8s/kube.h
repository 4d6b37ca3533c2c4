/* SPDX-License-Identifier: Apache-2.0 */
/* kube: a blocking client of the Kubernetes API. It reads its credentials at the first request, and
 * again after a connection error or a 401. Only one thread may use it at a time. Each request
 * returns whether it succeeded, and overwrites *reply. */
#pragma once

#include <jansson.h>
#include <stdatomic.h>

#include "base/error.h"
#include "base/span.h"

#define KUBE_NODES "/api/v1/nodes"

/* Accept headers that make a list contain less than whole objects. */
#define KUBE_AS_METADATA "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
#define KUBE_AS_TABLE "application/json;as=Table;g=meta.k8s.io;v=v1"

enum kube_status {
    KUBE_NO_ANSWER = 0,
    KUBE_UNAUTHORIZED = 401,
    KUBE_FORBIDDEN = 403,
    KUBE_NOT_FOUND = 404,
    KUBE_CONFLICT = 409,
    KUBE_TOO_MANY = 429,
    KUBE_SERVER_ERROR = 500,
};

/* Zero it before the first use. */
struct kube_reply {
    bool ok;
    int status;
    json_t *body;
    int64_t retry_after_ms;
    struct error err;
};

/* `read` gets each item of a list, or each event of a watch (borrowed). It returns false to
 * stop. */
struct kube_reader {
    bool (*read)(void *context, json_t *item);
    void *context;
};

struct kube;

/* If `kubeconfig` is NULL, it uses the pod's service account. See https_open() for `stop`. */
struct kube *kube_new(const char *kubeconfig, const atomic_bool *stop);
void kube_free(struct kube **kube); /* accepts a pointer to NULL */

bool kube_get(struct kube *kube, const char *path, struct kube_reply *reply);
bool kube_post(struct kube *kube, const char *path, const json_t *object, struct kube_reply *reply);

/* Takes a patch from node_marks_patch() or conditions_patch(). */
bool kube_patch_node(struct kube *kube, const char *node_path, const json_t *patch,
                     struct kube_reply *reply);

/* Reads a list or table page by page, and leaves the last page in *reply. `accept` may be NULL.
 * With `cached`, the server may answer from its cache, which can be slightly out of date. */
bool kube_list(struct kube *kube, const char *path, const char *accept, bool cached,
               struct kube_reader reader, struct kube_reply *reply);

/* Asks the server to end the watch after `seconds`, and returns when it ends. */
bool kube_watch(struct kube *kube, const char *path, int seconds, struct kube_reader reader,
                struct kube_reply *reply);

void kube_reply_clear(struct kube_reply *reply);

/* Whether the same request may succeed later. */
static inline bool kube_reply_is_transient(const struct kube_reply *reply)
{
    return reply->status == KUBE_NO_ANSWER || reply->status == KUBE_UNAUTHORIZED ||
           reply->status == KUBE_TOO_MANY || reply->status >= KUBE_SERVER_ERROR;
}

/* The delay after `failures` failures in a row. It has jitter, and is at least Retry-After. */
int64_t kube_back_off_ms(unsigned failures, const struct kube_reply *reply);

/* Converts a host name to the Node's name as the kubelet does: to lower case. */
void kube_name_node(char *out, size_t size, const char *host);

/* Whether it is a valid name for a node, pod or namespace. Such a name needs no escaping in a
 * URL. */
bool kube_is_name(const char *text);
