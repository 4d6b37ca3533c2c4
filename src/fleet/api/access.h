/* SPDX-License-Identifier: Apache-2.0 */
/* access: decides who may send events and who may read. */
#pragma once

#include "base/error.h"
#include "fleet/digest.h"

struct access {
    struct digest write_token, read_token; /* empty if there is none */
    bool is_local;                         /* the server listens only on loopback */
};

/* The credentials and headers of a request. Each may be NULL. */
struct caller {
    const char *bearer, *password, *host, *origin;
};

/* Either file may be NULL. Fails if `listener` is not on loopback and there is no write token. */
int access_load(struct access *access, const char *write_file, const char *read_file, int listener,
                struct error *err);

/* Returns 0 if allowed, -EACCES if a valid token is needed, or -EPERM if it is forbidden. */
int access_check(const struct access *access, const struct caller *caller, bool writes,
                 struct error *err);
