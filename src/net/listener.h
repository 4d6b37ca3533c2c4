/* SPDX-License-Identifier: Apache-2.0 */
/* listener: accepts one connection on each turn of the loop, so that a crowd gets no more than its
 * share, and rests when there are no descriptors left. */
#pragma once

#include <event2/event.h>

struct listener;

/* Takes over `fd`. `arrive` takes over each connection, which does not block. */
struct listener *listener_new(struct event_base *base, int fd,
                              void (*on_connection)(void *context, int fd), void *context);
void listener_free(struct listener *listener);
