/* SPDX-License-Identifier: Apache-2.0 */
/* server: takes one short request on each connection, and never blocks on a client. It limits the
 * number of clients, and each request's size and total time. libevent's own HTTP server can limit
 * only the size. */
#pragma once

#include <event2/event.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/span.h"

enum {
    SERVER_CLIENTS_MAX = 64, /* a further one displaces the oldest, unprivileged ones first */
    SERVER_REQUEST_MAX = 8192,
    SERVER_DEADLINE_S = 10,
};

struct server;

/* A connection's id. It is never used again, so it is safe to keep. */
typedef uint64_t client_id;

struct server_request {
    client_id client;
    struct span first_line;
    bool privileged; /* over a Unix socket, from root or our own user */
    uid_t uid;
};

struct server_role {
    bool has_headers; /* a request ends with an empty line, not with its first */
    void (*handle)(void *context, const struct server_request *request);
    void *context;
};

/* Takes over the listening socket `fd`. */
struct server *server_new(struct event_base *base, int fd, struct server_role role);
void server_free(struct server *server); /* accepts NULL */

bool server_has(struct server *server, client_id id);

/* These do nothing if the client has gone. This one returns whether it is still there. */
bool server_send(struct server *server, client_id id, struct span bytes);
void server_finish(struct server *server, client_id id);

/* Removes the client's deadline. It is still dropped if too much of its output is unsent. */
void server_keep_open(struct server *server, client_id id);
