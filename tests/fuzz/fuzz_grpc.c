/* SPDX-License-Identifier: Apache-2.0 */
/* Fuzzes our gRPC server and clients, over sockets in our own folder. After a valid handshake, each
 * gets the input twice: as the body of a call, and as raw HTTP/2 frames. */
#include "fuzz.h"

#include <deviceplugin.pb-c.h>
#include <nghttp2/nghttp2.h>
#include <sys/socket.h>
#include <unistd.h>

#include "k8s/pods.h"
#include "net/socket.h"

#define BYTES(literal) ((struct span){(literal), (literal) + sizeof(literal) - 1})

/* Encoded in HPACK. */
#define REQUEST_HEADERS BYTES("\x83\x86\x04\x02/m")
#define ANSWER_HEADERS BYTES("\x88")
#define OK_TRAILERS BYTES("\x00\x0bgrpc-status\x01\x30")

enum {
    FRAME_MAX = 16384
};

static struct event_base *base;
static size_t endings;

static void put(int fd, struct span bytes)
{
    send(fd, bytes.at, span_len(bytes), MSG_DONTWAIT);
}

static void put_frame(int fd, uint8_t type, uint8_t flags, struct span body)
{
    size_t length = span_len(body);
    const uint8_t head[9] = {0, length >> 8, length, type, flags, [8] = type != NGHTTP2_SETTINGS};
    send(fd, head, sizeof head, MSG_DONTWAIT);
    put(fd, body);
}

/* Sends the peer's side of stream 1, and closes the connection. */
static void play_peer(int fd, struct span headers, struct span input, bool raw)
{
    put_frame(fd, NGHTTP2_SETTINGS, 0, BYTES(""));
    put_frame(fd, NGHTTP2_HEADERS, NGHTTP2_FLAG_END_HEADERS, headers);
    if (raw) {
        put(fd, input);
    } else {
        put_frame(fd, NGHTTP2_DATA, 0, span_head(input, FRAME_MAX));
        put_frame(fd, NGHTTP2_HEADERS, NGHTTP2_FLAG_END_HEADERS | NGHTTP2_FLAG_END_STREAM,
                  OK_TRAILERS);
    }
    event_base_loop(base, EVLOOP_NONBLOCK);
    close(fd);
    event_base_loop(base, EVLOOP_NONBLOCK);
}

static void on_reply(void *context UNUSED, const struct grpc_reply *reply)
{
    endings += reply->ended;
    if (reply->ended) {
        assert_printable(span_of(reply->cause));
        return;
    }
    void *list = grpc_unpack(&v1beta1__list_and_watch_response__descriptor, reply->message);
    grpc_release(&list);
}

/* A registration is answered, and any other request is kept as a stream. */
static void serve(void *context UNUSED, struct grpc_call *call, const char *method,
                  struct span request)
{
    assert_printable(span_of(method));
    AUTO(grpc_release) void *message = grpc_unpack(&v1beta1__register_request__descriptor, request);
    if (message) {
        AUTO(packed_clear) struct packed answer = grpc_pack(message);
        grpc_answer(call, answer.bytes);
    } else {
        grpc_keep(call, (struct grpc_handler){on_reply});
        grpc_send(call, request);
    }
}

static void call_server(struct span input, bool raw)
{
    AUTO_FREE char *path = xasprintf("%s/server.sock", fuzz_folder());
    struct grpc_server *server = NULL;
    struct error err;
    grpc_listen(base, path, (struct grpc_service){serve}, &server, &err);
    int fd = socket_dial_unix(path, &err);
    assert(server && fd >= 0);
    put(fd, BYTES(NGHTTP2_CLIENT_MAGIC));
    play_peer(fd, REQUEST_HEADERS, input, raw);
    grpc_server_free(server);
}

static void on_pods(void *context UNUSED, json_t *held, const struct error *err)
{
    assert(held || err->text[0]);
    endings++;
}

/* For any reply, the caller must get exactly one final callback. */
static void answer(int listening, struct span input, bool raw)
{
    endings = 0;
    event_base_loop(base, EVLOOP_NONBLOCK);
    play_peer(accept(listening, NULL, NULL), ANSWER_HEADERS, input, raw);
    assert(endings == 1);
}

static void answer_clients(struct span input, bool raw)
{
    static int listening = -1;
    AUTO_FREE char *path = xasprintf("%s/pod-resources/kubelet.sock", fuzz_folder());
    struct error err;
    listening = listening < 0 ? socket_listen_unix(path, &err) : listening;

    struct pod_lister lister = {base, on_pods};
    int rc = pod_lister_ask(&lister, fuzz_folder(), &err);
    assert(rc == 0);
    answer(listening, input, raw);

    struct grpc_client *client = NULL;
    rc = grpc_connect(base, path, &client, &err);
    assert(rc == 0);
    grpc_follow(client, "/m", BYTES(""), (struct grpc_handler){on_reply});
    answer(listening, input, raw);
    grpc_client_free(client);
}

void fuzz(struct span input)
{
    base = base ? base : xcheck(event_base_new());
    for (int raw = 0; raw <= 1; raw++) {
        call_server(input, raw);
        answer_clients(input, raw);
    }
}
