/* SPDX-License-Identifier: Apache-2.0 */
/* release: takes everything of ours off a cluster's nodes. It blocks. */
#pragma once

#include "k8s/kube.h"

/* Set the first four fields, and zero the rest. */
struct release {
    struct kube *kube;
    const json_t *only; /* a list of names; all nodes if it is empty */
    bool dry_run;
    int64_t patience_ms;

    /* Lists of names; `failed` is of sentences. */
    json_t *released, *restored, *failed, *still_proxied;
};

/* Goes over the nodes until none has been marked again for a moment, or patience runs out. Fails
 * only if they cannot be listed. */
int release_nodes(struct release *release, struct error *err);

/* Finds the DaemonSets that point at the proxy, and puts a warning Event on each. */
int release_find_proxied(struct release *release, struct error *err);

void release_clear(struct release *release);

#define RELEASE_PROXY_WARNING                                                            \
    "still points at sickbay's proxy, and offers no GPUs without its agent; remove its " \
    "KUBELET_SOCKET"
