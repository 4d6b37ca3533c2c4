/* SPDX-License-Identifier: Apache-2.0 */
/* http: takes requests, refuses at once those that it must, and queues the rest. Its threads never
 * wait for the database. */
#pragma once

#include "fleet/api/access.h"
#include "fleet/fleet.h"

struct http_setup {
    int listener; /* is taken over */
    struct access access;
    const char *certificate_file, *key_file; /* both NULL for plain HTTP */
    int64_t lines_per_second;
};

struct http;

/* The caller owns *out. */
int http_start(struct fleet *fleet, const struct http_setup *setup, struct http **out,
               struct error *err);

/* From here on it queues nothing. */
void http_refuse_all(struct http *http);

/* Only once every request that it queued is finished. */
void http_free(struct http *http);
