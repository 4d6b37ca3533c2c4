/* SPDX-License-Identifier: Apache-2.0 */
/* h2: HTTP/2 streams that carry gRPC, over nghttp2 and a libevent socket. It only moves bytes and
 * activates each stream's `wake` event, so the owner's code never runs inside nghttp2. */
#pragma once

#include <event2/buffer.h>
#include <event2/event.h>
#include <stdbool.h>
#include <sys/queue.h>

enum {
    /* The limit on a link's received bytes, and on a stream's unsent bytes. The stream that exceeds
     * it is reset. */
    H2_BUFFER_MAX = 16 * 1024 * 1024,
    H2_STREAMS_MAX = 32,
    H2_NO_STATUS = -1,
};

struct h2_link;

/* Its owner makes the buffers and `wake`, and frees them after h2_stream_drop(). */
struct h2_stream {
    struct h2_link *link; /* NULL once it has closed */
    int32_t id;
    struct evbuffer *in, *out;
    struct event *wake; /* activated when anything is received */
    bool in_ended, out_ended, answering, overflowed;

    char path[128];
    int status; /* with `message`: the trailers received, or those to send */
    char message[256];
    LIST_ENTRY(h2_stream) peers;
};

/* A server's link calls `make_stream` for each request. */
struct h2_acceptor {
    struct h2_stream *(*make_stream)(void *context);
    void *context;
};

/* Takes over `fd`. A client passes NULL for `acceptor`. */
struct h2_link *h2_link_new(struct event_base *base, int fd, const struct h2_acceptor *acceptor);
void h2_link_free(struct h2_link *link); /* accepts NULL; closes and wakes its streams */
bool h2_link_is_open(const struct h2_link *link);
bool h2_link_is_idle(const struct h2_link *link); /* it has no open stream */

/* Sends a request for `path`, with `out` as its whole body. On a closed link it only activates
 * `wake`. */
void h2_stream_request(struct h2_link *link, struct h2_stream *stream);

/* A server calls this after it has added to `out`, or set `out_ended`. */
void h2_stream_answer(struct h2_stream *stream);

/* Resets the stream if it is open. */
void h2_stream_drop(struct h2_stream *stream);
