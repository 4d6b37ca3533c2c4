/* SPDX-License-Identifier: Apache-2.0 */
#include "net/listener.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/loop.h"
#include "base/mem.h"

struct listener {
    struct event *arrival, *respite;
    void (*arrive)(void *context, int fd);
    void *context;
};

static void on_arrival(int listening, short what UNUSED, void *argument)
{
    struct listener *listener = argument;
    int fd = accept4(listening, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0) {
        listener->arrive(listener->context, fd);
    } else if (errno != EAGAIN && errno != ECONNABORTED) {
        event_del(listener->arrival);
        timeout_set(listener->respite, SECOND_MS);
    }
}

static void on_respite_over(int fd UNUSED, short what UNUSED, void *argument)
{
    event_add(((struct listener *)argument)->arrival, NULL);
}

struct listener *listener_new(struct event_base *base, int fd,
                              void (*arrive)(void *context, int fd), void *context)
{
    struct listener *listener = xcalloc(1, sizeof *listener);
    *listener =
        (struct listener){xcheck(event_new(base, fd, EV_READ | EV_PERSIST, on_arrival, listener)),
                          xcheck(evtimer_new(base, on_respite_over, listener)), arrive, context};
    event_add(listener->arrival, NULL);
    return listener;
}

void listener_free(struct listener *listener)
{
    int fd = event_get_fd(listener->arrival);
    event_free(listener->arrival);
    event_free(listener->respite);
    close(fd);
    free(listener);
}
