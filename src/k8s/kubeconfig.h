/* SPDX-License-Identifier: Apache-2.0 */
/* kubeconfig: reads the API server's address and the credentials, from a kubeconfig file's current
 * context or from the pod's service account. */
#pragma once

#include "net/https.h"

#define SERVICE_ACCOUNT_DIR "/var/run/secrets/kubernetes.io/serviceaccount"

struct kubeconfig {
    char *server; /* with no "/" at its end */
    struct https_peer peer;
    char *token, *token_file;

    int memory_files[3]; /* memfds for the inline certificates and key */
    size_t memory_file_count;
};

/* If `path` is NULL, it uses the service account. It blocks if it runs a credential plugin. Clear
 * *config afterwards, even on failure. */
int kubeconfig_load(struct kubeconfig *config, const char *path, struct error *err);
void kubeconfig_clear(struct kubeconfig *config);

/* Sets *out to the Authorization header, or to NULL if there is no token. It reads a token file
 * each time, because the kubelet rotates it. The caller owns *out. */
int kubeconfig_authorization(const struct kubeconfig *config, char **out, struct error *err);
