/* SPDX-License-Identifier: Apache-2.0 */
/* listener: accepts one connection in each pass of the event loop, so that many clients cannot
 * delay other work. It pauses for a second when there are no descriptors left. */
#pragma once

#include <event2/event.h>

struct listener;

/* Takes over `fd`. `on_connection` takes over each connection's non-blocking descriptor. */
struct listener *listener_new(struct event_base *base, int fd,
                              void (*on_connection)(void *context, int fd), void *context);
void listener_free(struct listener *listener);
