/* SPDX-License-Identifier: Apache-2.0 */
/* http: the HTTP server. It checks each request, and refuses it at once or puts it in a queue. Its
 * threads never wait for the database. */
#pragma once

#include "fleet/digest.h"
#include "fleet/fleet.h"

/* Who may send events and who may read. */
struct access {
    struct digest write_token, read_token; /* empty if there is none */
    bool is_local;                         /* the server listens only on loopback */
};

/* Either file may be NULL. Fails if `listener` is not on loopback and there is no write token. */
int access_load(struct access *access, const char *write_file, const char *read_file, int listener,
                struct error *err);

struct http_setup {
    int listener; /* the server closes it */
    struct access access;
    const char *certificate_file, *key_file; /* both NULL for plain HTTP */
    int64_t lines_per_second;
};

struct http;

/* The caller owns *out. */
int http_start(struct fleet *fleet, const struct http_setup *setup, struct http **out,
               struct error *err);

/* After this call, no more requests are queued. */
void http_refuse_all(struct http *http);

/* Call this only after every queued request is finished. */
void http_free(struct http **pointer); /* accepts a pointer to NULL */
