/* SPDX-License-Identifier: Apache-2.0 */
/* access: who may send events, and who may read. */
#pragma once

#include "base/error.h"
#include "fleet/digest.h"

struct access {
    struct digest write_token, read_token; /* empty if there is none */
    bool is_local;                         /* it listens only on loopback */
};

/* What a request shows. Any may be NULL. */
struct caller {
    const char *bearer, *password, *host, *origin;
};

/* Either file may be NULL. Fails if `listener` is open to the network and no token guards it. */
int access_load(struct access *access, const char *write_file, const char *read_file, int listener,
                struct error *err);

/* Returns 0; -EACCES for want of a token that we know; or -EPERM. */
int access_check(const struct access *access, const struct caller *caller, bool writes,
                 struct error *err);
