/* SPDX-License-Identifier: Apache-2.0 */
/* kubeconfig: where the API server is and how to be let in, from a kubeconfig file's current
 * context or from the pod's service account. */
#pragma once

#include "net/https.h"

#define SERVICE_ACCOUNT_DIR "/var/run/secrets/kubernetes.io/serviceaccount"

struct kubeconfig {
    char *server; /* with no "/" at its end */
    struct https_peer peer;
    char *token, *token_file;

    int memory_files[3]; /* behind those of the peer's files that were given inline */
    size_t memory_file_count;
};

/* A NULL `path` means the service account. It may run the file's credential plugin, and so block.
 * Clear *config whatever the result. */
int kubeconfig_load(struct kubeconfig *config, const char *path, struct error *err);
void kubeconfig_clear(struct kubeconfig *config);

/* Gives the Authorization header, or NULL if there is no token. A token's file is read anew each
 * time, because the kubelet rotates it. The caller owns *out. */
int kubeconfig_authorization(const struct kubeconfig *config, char **out, struct error *err);
