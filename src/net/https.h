/* SPDX-License-Identifier: Apache-2.0 */
/* https: a blocking client that keeps its connection. It loads libcurl on first use, because that
 * costs 10 ms and 8 MiB. TLS is always verified. One thread may use a client at a time. */
#pragma once

#include <stdatomic.h>

#include "base/error.h"
#include "base/span.h"

/* Any of these may be NULL. */
struct https_peer {
    char *ca_file; /* the only authority that is trusted; else the system's are */
    char *certificate_file, *key_file;
    char *proxy;      /* else the usual variables apply */
    char *connect_to; /* "::host:port", if the certificate names another host */
};

struct https_request {
    const char *method, *url;
    const char *const *headers; /* ends with NULL */
    const char *body;           /* may be NULL */
    int64_t timeout_ms;

    /* Gets the answer as it comes. Returning false ends the request with -ECANCELED. */
    bool (*receive)(void *context, int status, struct span bytes);
    void *context;
};

struct https;

/* A request is aborted within a second after *stop is set; `stop` may be NULL. The caller owns
 * *out. */
int https_open(const struct https_peer *peer, const atomic_bool *stop, struct https **out,
               struct error *err);
void https_close(struct https **client); /* accepts a pointer to NULL */

/* Returns the HTTP status. */
int https_perform(struct https *client, const struct https_request *request, struct error *err);

/* What the last answer's Retry-After asked for, or 0. */
int64_t https_retry_after_ms(const struct https *client);

/* Escapes text for one part of a URL's path or query. The caller owns the result. */
char *https_escape(const char *text);
