/* SPDX-License-Identifier: Apache-2.0 */
#include "net/server.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/mem.h"
#include "net/socket.h"

enum {
    BACKLOG_MAX = 256 * 1024
};

enum client_phase {
    CLIENT_ASKING,
    CLIENT_ANSWERING,
    CLIENT_KEPT_OPEN,
    CLIENT_FINISHED, /* once its output has drained */
};

struct client {
    struct server *server;
    struct server_request request; /* its `client` is 0 while the place is free */
    enum client_phase phase;
    struct bufferevent *stream;
    struct event *deadline;
};

struct server {
    struct server_role role;
    struct event_base *base;
    struct listener *listener;
    client_id last_id;
    struct client clients[SERVER_CLIENTS_MAX];
};

static void drop(struct client *client)
{
    if (!client->request.client)
        return;
    bufferevent_free(client->stream);
    event_free(client->deadline);
    *client = (struct client){0};
}

static struct client *find(struct server *server, client_id id)
{
    for (size_t i = 0; id && i < SERVER_CLIENTS_MAX; i++)
        if (server->clients[i].request.client == id)
            return &server->clients[i];
    return NULL;
}

bool server_has(struct server *server, client_id id)
{
    return find(server, id) != NULL;
}

static size_t unsent(const struct client *client)
{
    return evbuffer_get_length(bufferevent_get_output(client->stream));
}

bool server_send(struct server *server, client_id id, struct span bytes)
{
    struct client *client = find(server, id);
    if (client && client->phase == CLIENT_KEPT_OPEN && unsent(client) > BACKLOG_MAX)
        drop(STEAL(client));
    if (client)
        bufferevent_write(client->stream, bytes.at, span_len(bytes));
    return client != NULL;
}

void server_finish(struct server *server, client_id id)
{
    struct client *client = find(server, id);
    if (client)
        client->phase = CLIENT_FINISHED;
    if (client && !unsent(client))
        drop(client);
}

void server_keep_open(struct server *server, client_id id)
{
    struct client *client = find(server, id);
    if (!client)
        return;
    client->phase = CLIENT_KEPT_OPEN;
    event_del(client->deadline);
    bufferevent_enable(client->stream, EV_READ); /* to detect a disconnect */
}

static void on_readable(struct bufferevent *stream, void *argument)
{
    struct client *client = argument;
    struct server_role role = client->server->role;
    char bytes[SERVER_REQUEST_MAX];
    ssize_t length = evbuffer_copyout(bufferevent_get_input(stream), bytes, sizeof bytes);
    struct span text = {bytes, bytes + (length > 0 ? length : 0)};

    bool whole = role.has_headers ? span_find(text, "\n\r\n") || span_find(text, "\n\n")
                                  : span_find(text, "\n") != NULL;
    if (client->phase != CLIENT_ASKING || (!whole && span_len(text) == sizeof bytes)) {
        drop(client);
    } else if (whole) {
        struct server_request request = client->request;
        request.first_line = span_trim(span_take_field(&text, '\n'));
        client->phase = CLIENT_ANSWERING;
        bufferevent_disable(stream, EV_READ);
        role.handle(role.context, &request);
    }
}

static void on_drained(struct bufferevent *stream UNUSED, void *argument)
{
    struct client *client = argument;
    if (client->phase == CLIENT_FINISHED)
        drop(client);
}

static void on_closed(struct bufferevent *stream UNUSED, short what UNUSED, void *client)
{
    drop(client);
}

static void on_deadline(int fd UNUSED, short what UNUSED, void *client)
{
    drop(client);
}

/* Drops an unprivileged client before a privileged one, and an older one before a newer one. */
static struct client *make_room(struct server *server)
{
    struct client *chosen = server->clients;
    for (struct client *client = chosen; client < server->clients + SERVER_CLIENTS_MAX; client++)
        if (client->request.privileged != chosen->request.privileged
                ? !client->request.privileged
                : client->request.client < chosen->request.client)
            chosen = client;
    drop(chosen);
    return chosen;
}

static void on_connection(void *context, int fd)
{
    struct server *server = context;
    struct event_base *base = server->base;
    struct ucred user = {.uid = (uid_t)-1}; /* which is also what TCP gives */
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &user, &(socklen_t){sizeof user});

    struct client *client = make_room(server);
    *client = (struct client){
        .server = server,
        .request = {++server->last_id, .privileged = user.uid == 0 || user.uid == geteuid(),
                    .uid = user.uid},
        .stream = xcheck(bufferevent_socket_new(base, fd, BEV_OPT_CLOSE_ON_FREE)),
        .deadline = xcheck(evtimer_new(base, on_deadline, client)),
    };
    bufferevent_setcb(client->stream, on_readable, on_drained, on_closed, client);
    bufferevent_enable(client->stream, EV_READ);
    event_add(client->deadline, &(struct timeval){SERVER_DEADLINE_S, 0});
}

struct server *server_new(struct event_base *base, int fd, struct server_role role)
{
    struct server *server = xcalloc(1, sizeof *server);
    server->role = role;
    server->base = base;
    server->listener = listener_new(base, fd, on_connection, server);
    return server;
}

void server_free(struct server *server)
{
    if (!server)
        return;
    for (size_t i = 0; i < SERVER_CLIENTS_MAX; i++)
        drop(&server->clients[i]);
    listener_free(server->listener);
    free(server);
}
