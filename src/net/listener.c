/* SPDX-License-Identifier: Apache-2.0 */
#include "net/listener.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/loop.h"
#include "base/mem.h"

struct listener {
    struct event *readable, *retry;
    void (*on_connection)(void *context, int fd);
    void *context;
};

static void on_readable(int listening, short what UNUSED, void *argument)
{
    struct listener *listener = argument;
    int fd = accept4(listening, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0) {
        listener->on_connection(listener->context, fd);
    } else if (errno != EAGAIN && errno != ECONNABORTED) {
        event_del(listener->readable);
        timeout_set(listener->retry, SECOND_MS);
    }
}

static void on_retry(int fd UNUSED, short what UNUSED, void *argument)
{
    event_add(((struct listener *)argument)->readable, NULL);
}

struct listener *listener_new(struct event_base *base, int fd,
                              void (*on_connection)(void *context, int fd), void *context)
{
    struct listener *listener = xcalloc(1, sizeof *listener);
    *listener =
        (struct listener){xcheck(event_new(base, fd, EV_READ | EV_PERSIST, on_readable, listener)),
                          xcheck(evtimer_new(base, on_retry, listener)), on_connection, context};
    event_add(listener->readable, NULL);
    return listener;
}

void listener_free(struct listener *listener)
{
    int fd = event_get_fd(listener->readable);
    event_free(listener->readable);
    event_free(listener->retry);
    close(fd);
    free(listener);
}
