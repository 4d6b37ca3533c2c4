/* SPDX-License-Identifier: Apache-2.0 */
/* fleet: one request to the server that fleet.url names. It blocks. */
#pragma once

#include "config/settings.h"
#include "net/https.h"

struct fleet_call {
    const char *route;       /* after /api/v1/ */
    const char *lines;       /* to post; NULL to get */
    const atomic_bool *stop; /* as for https_open() */
};

/* Fails unless the answer is a success. The caller owns *out; `out` may be NULL. */
int fleet_ask(const struct settings *settings, struct fleet_call call, json_t **out,
              struct error *err);

/* Reads a bearer token, for a client or for the server. It is one word of printable ASCII, perhaps
 * with space around it. The caller owns *out. */
int fleet_read_token(const char *path, char **out, struct error *err);
