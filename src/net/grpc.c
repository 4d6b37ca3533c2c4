/* SPDX-License-Identifier: Apache-2.0 */
#include "net/grpc.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/loop.h"
#include "base/text.h"
#include "net/h2.h"
#include "net/socket.h"

enum {
    PREFIX_SIZE = 5, /* whether the message is compressed, and its length */
    LINKS_MAX = 16,
};

enum call_role {
    CALL_ASKING,
    CALL_FOLLOWING,
    CALL_ARRIVING,
    CALL_SERVED,
    CALL_FINISHED, /* it is freed when its answer has been sent */
};

struct grpc_call {
    struct h2_stream stream;
    enum call_role role;
    struct grpc_handler handler;
    struct grpc_service service;
    LIST_ENTRY(grpc_call) peers;
};

LIST_HEAD(call_list, grpc_call);

struct grpc_client {
    struct event_base *base;
    struct h2_link *link;
    struct call_list calls;
};

struct grpc_server {
    struct event_base *base;
    char *path;
    struct grpc_service service;
    struct listener *listener;
    struct h2_link *links[LINKS_MAX];
    struct call_list calls;
};

struct packed grpc_pack(const ProtobufCMessage *message)
{
    char *bytes = xcalloc(protobuf_c_message_get_packed_size(message) + 1, 1);
    return (struct packed){{bytes, bytes + protobuf_c_message_pack(message, (uint8_t *)bytes)}};
}

void packed_clear(struct packed *packed)
{
    free((char *)packed->bytes.at);
    *packed = (struct packed){0};
}

void *grpc_unpack(const ProtobufCMessageDescriptor *type, struct span bytes)
{
    return protobuf_c_message_unpack(type, NULL, span_len(bytes), (const uint8_t *)bytes.at);
}

void grpc_release(void *pointer_to_message)
{
    ProtobufCMessage **message = pointer_to_message;
    protobuf_c_message_free_unpacked(STEAL(*message), NULL);
}

static void put_message(struct grpc_call *call, struct span message)
{
    uint32_t length = htonl((uint32_t)span_len(message));
    evbuffer_add(call->stream.out, "", 1);
    evbuffer_add(call->stream.out, &length, sizeof length);
    evbuffer_add(call->stream.out, message.at, span_len(message));
}

/* We offer no compression, so a compressed message is treated as incomplete. */
static bool take_message(struct grpc_call *call, struct packed *out)
{
    struct evbuffer *in = call->stream.in;
    uint8_t prefix[PREFIX_SIZE];
    uint32_t length = 0;
    if (evbuffer_copyout(in, prefix, sizeof prefix) != sizeof prefix || prefix[0])
        return false;
    memcpy(&length, prefix + 1, sizeof length);
    length = ntohl(length);
    if (evbuffer_get_length(in) - sizeof prefix < length)
        return false;

    char *bytes = xcalloc((size_t)length + 1, 1);
    evbuffer_drain(in, sizeof prefix);
    evbuffer_remove(in, bytes, length);
    *out = (struct packed){{bytes, bytes + length}};
    return true;
}

static void destroy(struct grpc_call *call)
{
    h2_stream_drop(&call->stream);
    evbuffer_free(call->stream.in);
    evbuffer_free(call->stream.out);
    event_free(call->stream.wake);
    free(call);
}

void grpc_cancel(struct grpc_call *call)
{
    LIST_REMOVE(call, peers);
    destroy(call);
}

static void cancel_all(struct call_list *calls)
{
    while (!LIST_EMPTY(calls))
        grpc_cancel(LIST_FIRST(calls));
}

static void end(struct grpc_call *call, enum grpc_code code, const char *cause, struct span message)
{
    LIST_REMOVE(call, peers); /* since the callback may free the list */
    h2_stream_drop(&call->stream);
    call->handler.on_reply(call->handler.context,
                           &(struct grpc_reply){call, true, code, cause, message});
    destroy(call);
}

static void advance_client(struct grpc_call *call, bool late)
{
    const struct h2_stream *stream = &call->stream;
    bool over = stream->in_ended || !stream->link;
    AUTO(packed_clear) struct packed message = {0};
    bool whole = (over || call->role == CALL_FOLLOWING) && take_message(call, &message);

    if (whole && call->role == CALL_FOLLOWING) {
        event_active(stream->wake, EV_READ, 0); /* for the next */
        call->handler.on_reply(call->handler.context,
                               &(struct grpc_reply){call, .message = message.bytes});
    } else if (stream->overflowed) {
        end(call, GRPC_RESOURCE_EXHAUSTED, "the answer is too large", message.bytes);
    } else if (over && stream->status == H2_NO_STATUS) {
        end(call, GRPC_UNAVAILABLE, "the connection was closed", message.bytes);
    } else if (over && stream->status == GRPC_OK && !whole && call->role == CALL_ASKING) {
        end(call, GRPC_INTERNAL, "the answer is not a message", message.bytes);
    } else if (over) {
        end(call, stream->status, stream->message, message.bytes);
    } else if (late) {
        end(call, GRPC_DEADLINE_EXCEEDED, "there was no answer in time", message.bytes);
    }
}

static void advance_server(struct grpc_call *call)
{
    AUTO(packed_clear) struct packed request = {0};
    if (!call->stream.link && call->role == CALL_SERVED) {
        end(call, GRPC_UNAVAILABLE, "the client has disconnected", request.bytes);
    } else if (!call->stream.link) {
        grpc_cancel(call);
    } else if (call->role == CALL_ARRIVING && call->stream.in_ended) {
        call->role = CALL_SERVED;
        if (take_message(call, &request))
            call->service.serve(call->service.context, call, call->stream.path, request.bytes);
        else
            grpc_finish(call, GRPC_INTERNAL, "the request is not a message");
    }
}

static void on_wake(int fd UNUSED, short what, void *argument)
{
    struct grpc_call *call = argument;
    if (call->role >= CALL_ARRIVING)
        advance_server(call);
    else
        advance_client(call, what & EV_TIMEOUT);
}

static struct grpc_call *call_new(struct event_base *base, struct call_list *calls,
                                  enum call_role role)
{
    struct grpc_call *call = xcalloc(1, sizeof *call);
    call->role = role;
    call->stream = (struct h2_stream){
        .in = xcheck(evbuffer_new()),
        .out = xcheck(evbuffer_new()),
        .wake = xcheck(event_new(base, -1, EV_PERSIST, on_wake, call)),
        .status = H2_NO_STATUS,
    };
    LIST_INSERT_HEAD(calls, call, peers);
    return call;
}

int grpc_connect(struct event_base *base, const char *path, struct grpc_client **out,
                 struct error *err)
{
    int fd = socket_dial_unix(path, err);
    if (fd < 0)
        return fd;
    *out = xcalloc(1, sizeof **out);
    **out = (struct grpc_client){base, h2_link_new(base, fd, NULL)};
    return 0;
}

void grpc_client_free(struct grpc_client *client)
{
    if (!client)
        return;
    cancel_all(&client->calls);
    h2_link_free(client->link);
    free(client);
}

struct grpc_call *grpc_follow(struct grpc_client *client, const char *method, struct span request,
                              struct grpc_handler handler)
{
    struct grpc_call *call = call_new(client->base, &client->calls, CALL_FOLLOWING);
    call->handler = handler;
    text_copy(call->stream.path, sizeof call->stream.path, span_of(method));
    put_message(call, request);
    h2_stream_request(client->link, &call->stream);
    return call;
}

struct grpc_call *grpc_ask(struct grpc_client *client, const char *method, struct span request,
                           int64_t timeout_ms, struct grpc_handler handler)
{
    struct grpc_call *call = grpc_follow(client, method, request, handler);
    call->role = CALL_ASKING;
    timeout_set(call->stream.wake, timeout_ms);
    return call;
}

static struct h2_stream *make_stream(void *context)
{
    struct grpc_server *server = context;
    struct grpc_call *call = call_new(server->base, &server->calls, CALL_ARRIVING);
    call->service = server->service;
    return &call->stream;
}

/* If all slots are in use, an idle connection is closed for the new one. */
static void on_connection(void *context, int fd)
{
    struct grpc_server *server = context;
    struct h2_link **place = NULL;
    for (struct h2_link **link = server->links; link < server->links + LINKS_MAX; link++)
        if (!*link || !h2_link_is_open(*link) || (!place && h2_link_is_idle(*link)))
            place = link;
    if (!place) {
        close(fd);
        return;
    }
    h2_link_free(*place);
    *place = h2_link_new(server->base, fd, &(struct h2_acceptor){make_stream, server});
}

int grpc_listen(struct event_base *base, const char *path, struct grpc_service service,
                struct grpc_server **out, struct error *err)
{
    int fd = socket_listen_unix(path, err);
    if (fd < 0)
        return fd;
    struct grpc_server *server = xcalloc(1, sizeof *server);
    *server = (struct grpc_server){base, xstrdup(path), service,
                                   listener_new(base, fd, on_connection, server)};
    *out = server;
    return 0;
}

void grpc_server_free(struct grpc_server *server)
{
    if (!server)
        return;
    unlink(server->path);
    listener_free(server->listener);
    cancel_all(&server->calls);
    for (size_t i = 0; i < LINKS_MAX; i++)
        h2_link_free(server->links[i]);
    free(server->path);
    free(server);
}

void grpc_keep(struct grpc_call *call, struct grpc_handler handler)
{
    call->handler = handler;
}

void grpc_send(struct grpc_call *call, struct span message)
{
    put_message(call, message);
    h2_stream_answer(&call->stream);
}

void grpc_answer(struct grpc_call *call, struct span message)
{
    put_message(call, message);
    grpc_finish(call, GRPC_OK, "");
}

void grpc_finish(struct grpc_call *call, enum grpc_code code, const char *cause)
{
    call->role = CALL_FINISHED;
    call->stream.status = code;
    call->stream.out_ended = true;
    text_clean(call->stream.message, sizeof call->stream.message, span_of(cause));
    h2_stream_answer(&call->stream);
}
