/* SPDX-License-Identifier: Apache-2.0 */
/* grpc: clients and servers on Unix sockets, for calls that have one request and an answer or a
 * stream of them. Each callback comes straight from the event loop, and may end or free anything.
 */
#pragma once

#include <event2/event.h>
#include <protobuf-c/protobuf-c.h>

#include "base/error.h"
#include "base/span.h"

enum grpc_code {
    GRPC_OK = 0,
    GRPC_INVALID_ARGUMENT = 3,
    GRPC_DEADLINE_EXCEEDED = 4,
    GRPC_RESOURCE_EXHAUSTED = 8,
    GRPC_UNIMPLEMENTED = 12,
    GRPC_INTERNAL = 13,
    GRPC_UNAVAILABLE = 14,
};

struct grpc_call;
struct grpc_client;
struct grpc_server;

struct grpc_reply {
    struct grpc_call *call;
    bool ended; /* and the call is freed when the callback returns */
    enum grpc_code code;
    const char *cause;
    struct span message; /* of a stream that has not ended, or of a single answer that is OK */
};

struct grpc_handler {
    void (*on_reply)(void *context, const struct grpc_reply *reply);
    void *context;
};

int grpc_connect(struct event_base *base, const char *path, struct grpc_client **out,
                 struct error *err);

/* Drops open calls without calling their handlers. Accepts NULL. */
void grpc_client_free(struct grpc_client *client);

/* The client owns these calls until they end. */
struct grpc_call *grpc_ask(struct grpc_client *client, const char *method, struct span request,
                           int64_t timeout_ms, struct grpc_handler handler);
struct grpc_call *grpc_follow(struct grpc_client *client, const char *method, struct span request,
                              struct grpc_handler handler);

/* The call's handler is not called again. */
void grpc_cancel(struct grpc_call *call);

/* `serve` must finish the call, or else keep it with grpc_keep(). */
struct grpc_service {
    void (*serve)(void *context, struct grpc_call *call, const char *method, struct span request);
    void *context;
};

int grpc_listen(struct event_base *base, const char *path, struct grpc_service service,
                struct grpc_server **out, struct error *err);

/* Removes its socket, and drops kept calls without calling their handlers. Accepts NULL. */
void grpc_server_free(struct grpc_server *server);

/* `handler` is called if the client disconnects before the call is finished. */
void grpc_keep(struct grpc_call *call, struct grpc_handler handler);
void grpc_send(struct grpc_call *call, struct span message);

/* The call may not be used after these. */
void grpc_answer(struct grpc_call *call, struct span message);
void grpc_finish(struct grpc_call *call, enum grpc_code code, const char *cause);

/* A packed message, which owns its bytes. */
struct packed {
    struct span bytes;
};

struct packed grpc_pack(const ProtobufCMessage *message);
void packed_clear(struct packed *packed);

/* Returns NULL for bytes that are not such a message. grpc_release() takes a pointer to the result,
 * and accepts a pointer to NULL. */
void *grpc_unpack(const ProtobufCMessageDescriptor *type, struct span bytes);
void grpc_release(void *pointer_to_message);
