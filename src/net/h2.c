/* SPDX-License-Identifier: Apache-2.0 */
#include "net/h2.h"

#include <event2/bufferevent.h>
#include <nghttp2/nghttp2.h>
#include <stdlib.h>

#include "base/text.h"

#define HEADER(name, value)                                                           \
    ((nghttp2_nv){(uint8_t *)(name), (uint8_t *)(value), strlen(name), strlen(value), \
                  NGHTTP2_NV_FLAG_NONE})

enum {
    SOCKET_BACKLOG_MAX = 256 * 1024
};

struct h2_link {
    struct h2_acceptor acceptor;
    nghttp2_session *session; /* NULL once it has closed, and so is `socket` */
    struct bufferevent *socket;
    struct event *flush;
    LIST_HEAD(, h2_stream) streams;
};

static void wake(struct event *event)
{
    event_active(event, EV_READ, 0);
}

static struct h2_stream *find(const struct h2_link *link, int32_t id)
{
    struct h2_stream *stream = LIST_FIRST(&link->streams);
    while (stream && stream->id != id)
        stream = LIST_NEXT(stream, peers);
    return stream;
}

static void attach(struct h2_link *link, struct h2_stream *stream, int32_t id)
{
    stream->link = link;
    stream->id = id;
    LIST_INSERT_HEAD(&link->streams, stream, peers);
}

static void detach(struct h2_stream *stream)
{
    LIST_REMOVE(stream, peers);
    stream->link = NULL;
    wake(stream->wake);
}

void h2_stream_drop(struct h2_stream *stream)
{
    if (!stream->link)
        return;
    nghttp2_submit_rst_stream(stream->link->session, NGHTTP2_FLAG_NONE, stream->id, NGHTTP2_CANCEL);
    wake(stream->link->flush);
    detach(stream);
}

static int on_headers_begun(nghttp2_session *session UNUSED, const nghttp2_frame *frame,
                            void *argument)
{
    struct h2_link *link = argument;
    if (link->acceptor.make_stream && frame->hd.type == NGHTTP2_HEADERS &&
        frame->headers.cat == NGHTTP2_HCAT_REQUEST)
        attach(link, link->acceptor.make_stream(link->acceptor.context), frame->hd.stream_id);
    return 0;
}

static int on_header(nghttp2_session *session UNUSED, const nghttp2_frame *frame,
                     const uint8_t *name_at, size_t name_length, const uint8_t *value_at,
                     size_t value_length, uint8_t flags UNUSED, void *link)
{
    struct h2_stream *stream = find(link, frame->hd.stream_id);
    struct span name = {(const char *)name_at, (const char *)name_at + name_length};
    struct span value = {(const char *)value_at, (const char *)value_at + value_length};
    uint64_t status = 0;

    if (!stream || stream->in_ended)
        return 0;
    if (span_equals(name, ":path"))
        text_clean(stream->path, sizeof stream->path, value);
    if (span_equals(name, "grpc-message"))
        text_clean(stream->message, sizeof stream->message, value);
    if (span_equals(name, "grpc-status") && span_to_number(value, &status) && status <= UINT8_MAX)
        stream->status = (int)status;
    return 0;
}

static size_t count_unread(const struct h2_link *link)
{
    size_t bytes = 0;
    for (struct h2_stream *each = LIST_FIRST(&link->streams); each; each = LIST_NEXT(each, peers))
        bytes += evbuffer_get_length(each->in);
    return bytes;
}

static int on_data(nghttp2_session *session UNUSED, uint8_t flags UNUSED, int32_t id,
                   const uint8_t *bytes, size_t length, void *link)
{
    struct h2_stream *stream = find(link, id);
    if (!stream)
        return 0;
    evbuffer_add(stream->in, bytes, length);
    stream->overflowed = count_unread(link) > H2_BUFFER_MAX;
    if (stream->overflowed)
        h2_stream_drop(stream);
    return 0;
}

static int on_frame(nghttp2_session *session UNUSED, const nghttp2_frame *frame, void *link)
{
    struct h2_stream *stream = find(link, frame->hd.stream_id);
    if (!stream || (frame->hd.type != NGHTTP2_DATA && frame->hd.type != NGHTTP2_HEADERS))
        return 0;
    stream->in_ended |= frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    wake(stream->wake);
    return 0;
}

static int on_stream_closed(nghttp2_session *session UNUSED, int32_t id, uint32_t code UNUSED,
                            void *link)
{
    struct h2_stream *stream = find(link, id);
    if (stream)
        detach(stream);
    return 0;
}

static ssize_t give_data(nghttp2_session *session, int32_t id, uint8_t *buffer, size_t size,
                         uint32_t *flags, nghttp2_data_source *source UNUSED, void *link)
{
    const struct h2_stream *stream = find(link, id);
    if (!stream)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    int length = evbuffer_remove(stream->out, buffer, size);
    if (evbuffer_get_length(stream->out) || !stream->out_ended)
        return length > 0 ? length : NGHTTP2_ERR_DEFERRED;

    *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (stream->answering) {
        char status[16];
        text_format(status, sizeof status, "%d", stream->status);
        const nghttp2_nv trailers[] = {HEADER("grpc-status", status),
                                       HEADER("grpc-message", stream->message)};
        *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
        nghttp2_submit_trailer(session, id, trailers, stream->message[0] ? 2 : 1);
    }
    return length;
}

static void close_link(struct h2_link *link)
{
    while (!LIST_EMPTY(&link->streams))
        detach(LIST_FIRST(&link->streams));
    nghttp2_session_del(STEAL(link->session));
    if (link->socket)
        bufferevent_free(STEAL(link->socket));
    event_del(link->flush);
}

static void on_flush(int fd UNUSED, short what UNUSED, void *argument)
{
    struct h2_link *link = argument;
    struct evbuffer *output = bufferevent_get_output(link->socket);
    const uint8_t *bytes = NULL;
    ssize_t length = 0;
    while (evbuffer_get_length(output) < SOCKET_BACKLOG_MAX &&
           (length = nghttp2_session_mem_send(link->session, &bytes)) > 0)
        evbuffer_add(output, bytes, (size_t)length);
    if (length < 0 ||
        !(nghttp2_session_want_read(link->session) || nghttp2_session_want_write(link->session)))
        close_link(link);
}

static void on_readable(struct bufferevent *socket, void *argument)
{
    struct h2_link *link = argument;
    struct evbuffer *input = bufferevent_get_input(socket);
    size_t length = evbuffer_get_length(input);
    ssize_t taken = nghttp2_session_mem_recv(link->session, evbuffer_pullup(input, -1), length);
    evbuffer_drain(input, length);
    if (taken < 0)
        close_link(link);
    else
        wake(link->flush);
}

static void on_drained(struct bufferevent *socket UNUSED, void *link)
{
    wake(((struct h2_link *)link)->flush);
}

static void on_closed(struct bufferevent *socket UNUSED, short what UNUSED, void *link)
{
    close_link(link);
}

static void start_session(struct h2_link *link)
{
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *options = NULL;
    nghttp2_session_callbacks_new(&callbacks);
    nghttp2_option_new(&options);
    nghttp2_session_callbacks_set_on_begin_headers_callback(xcheck(callbacks), on_headers_begun);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
    /* Some clients send the socket's path as :authority, which HTTP does not allow. */
    nghttp2_option_set_no_http_messaging(xcheck(options), 1);

    if (link->acceptor.make_stream)
        nghttp2_session_server_new2(&link->session, callbacks, link, options);
    else
        nghttp2_session_client_new2(&link->session, callbacks, link, options);
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_option_del(options);

    const nghttp2_settings_entry limit = {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, H2_STREAMS_MAX};
    nghttp2_submit_settings(xcheck(link->session), NGHTTP2_FLAG_NONE, &limit, 1);
}

struct h2_link *h2_link_new(struct event_base *base, int fd, const struct h2_acceptor *acceptor)
{
    struct h2_link *link = xcalloc(1, sizeof *link);
    if (acceptor)
        link->acceptor = *acceptor;
    link->flush = xcheck(event_new(base, -1, 0, on_flush, link));
    link->socket = xcheck(bufferevent_socket_new(base, fd, BEV_OPT_CLOSE_ON_FREE));
    bufferevent_setcb(link->socket, on_readable, on_drained, on_closed, link);
    bufferevent_enable(link->socket, EV_READ);
    start_session(link);
    wake(link->flush);
    return link;
}

void h2_link_free(struct h2_link *link)
{
    if (!link)
        return;
    close_link(link);
    event_free(link->flush);
    free(link);
}

bool h2_link_is_open(const struct h2_link *link)
{
    return link->session != NULL;
}

bool h2_link_is_idle(const struct h2_link *link)
{
    return LIST_EMPTY(&link->streams);
}

void h2_stream_request(struct h2_link *link, struct h2_stream *stream)
{
    const nghttp2_nv headers[] = {
        HEADER(":method", "POST"),     HEADER(":scheme", "http"),
        HEADER(":path", stream->path), HEADER(":authority", "localhost"),
        HEADER("te", "trailers"),      HEADER("content-type", "application/grpc"),
    };
    const nghttp2_data_provider body = {.read_callback = give_data};
    stream->out_ended = true;
    int32_t id = link->session ? nghttp2_submit_request(link->session, NULL, headers,
                                                        ARRAY_LEN(headers), &body, NULL)
                               : -1;
    if (id > 0)
        attach(link, stream, id);
    wake(id > 0 ? link->flush : stream->wake);
}

void h2_stream_answer(struct h2_stream *stream)
{
    const nghttp2_nv headers[] = {HEADER(":status", "200"),
                                  HEADER("content-type", "application/grpc")};
    const nghttp2_data_provider body = {.read_callback = give_data};
    if (evbuffer_get_length(stream->out) > H2_BUFFER_MAX)
        h2_stream_drop(stream);
    if (!stream->link)
        return;

    nghttp2_session *session = stream->link->session;
    if (stream->answering)
        nghttp2_session_resume_data(session, stream->id);
    else
        nghttp2_submit_response(session, stream->id, headers, ARRAY_LEN(headers), &body);
    stream->answering = true;
    wake(stream->link->flush);
}
