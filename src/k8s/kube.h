/* SPDX-License-Identifier: Apache-2.0 */
/* kube: a blocking client of the Kubernetes API. It reads its credentials at the first request, and
 * again after any that fails for want of a connection or of them. One thread may use it at a time.
 * Each request returns whether it succeeded, and replaces what was in *reply. */
#pragma once

#include <jansson.h>
#include <stdatomic.h>

#include "base/error.h"
#include "base/span.h"

#define KUBE_NODES "/api/v1/nodes"

/* What a list may be asked to hold, in place of whole objects. */
#define KUBE_AS_METADATA "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
#define KUBE_AS_TABLE "application/json;as=Table;g=meta.k8s.io;v=v1"

enum kube_patch {
    KUBE_MERGE,     /* lists are replaced */
    KUBE_STRATEGIC, /* conditions are merged by type */
};

enum kube_status {
    KUBE_NO_ANSWER = 0,
    KUBE_UNAUTHORIZED = 401,
    KUBE_FORBIDDEN = 403,
    KUBE_NOT_FOUND = 404,
    KUBE_CONFLICT = 409,
    KUBE_TOO_MANY = 429,
    KUBE_SERVER_ERROR = 500,
};

/* Zeroed at first. */
struct kube_reply {
    bool ok;
    int status;
    json_t *body;
    int64_t retry_after_ms;
    struct error err;
};

/* Gets each item of a list or event of a watch, which it borrows. Returning false ends them. */
struct kube_reader {
    bool (*read)(void *context, json_t *item);
    void *context;
};

struct kube;

/* A NULL `kubeconfig` means the pod's service account. `stop` is as for https_open(). */
struct kube *kube_new(const char *kubeconfig, const atomic_bool *stop);
void kube_free(struct kube **kube); /* accepts a pointer to NULL */

bool kube_get(struct kube *kube, const char *path, struct kube_reply *reply);
bool kube_post(struct kube *kube, const char *path, const json_t *object, struct kube_reply *reply);
bool kube_patch(struct kube *kube, const char *path, enum kube_patch kind, const json_t *patch,
                struct kube_reply *reply);

/* Takes a patch from node_marks_patch() or conditions_patch(). */
bool kube_patch_node(struct kube *kube, const char *node_path, const json_t *patch,
                     struct kube_reply *reply);

/* Reads a list or table page by page; the last stays in *reply. `accept` may be NULL. With
 * `cached`, the server may answer from memory that is a moment old. */
bool kube_list(struct kube *kube, const char *path, const char *accept, bool cached,
               struct kube_reader reader, struct kube_reply *reply);

/* Returns when the server ends the watch, which it is asked to do after `seconds`. */
bool kube_watch(struct kube *kube, const char *path, int seconds, struct kube_reader reader,
                struct kube_reply *reply);

void kube_reply_clear(struct kube_reply *reply);

/* Whether the same request may succeed later. */
static inline bool kube_reply_is_transient(const struct kube_reply *reply)
{
    return reply->status == KUBE_NO_ANSWER || reply->status == KUBE_UNAUTHORIZED ||
           reply->status == KUBE_TOO_MANY || reply->status >= KUBE_SERVER_ERROR;
}

/* How long to wait after so many failures in a row: with jitter, and no less than was asked for. */
int64_t kube_back_off_ms(unsigned failures, const struct kube_reply *reply);

/* What the kubelet calls a host. */
void kube_name_node(char *out, size_t size, const char *host);

/* Whether it can be the name of a node, pod or namespace, and so stand in a path as it is. */
bool kube_is_name(const char *text);
