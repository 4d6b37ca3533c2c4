/* SPDX-License-Identifier: Apache-2.0 */
/* socket: listening sockets, clients of Unix sockets, and notifications to systemd. */
#pragma once

#include <event2/event.h>
#include <stdint.h>
#include <stdio.h>

#include "base/error.h"

/* These return a descriptor that does not block. */
int socket_listen_tcp(const char *address, struct error *err); /* "host:port" or "[::1]:port" */

/* Anyone may connect. Makes the folder and replaces an unused socket; one in use is -EADDRINUSE. */
int socket_listen_unix(const char *path, struct error *err);

/* A listener accepts one connection in each pass of the event loop, so that many clients cannot
 * delay other work. It pauses for a second when there are no descriptors left. */
struct listener;

/* Takes over `fd`. `on_connection` takes over each connection's non-blocking descriptor. */
struct listener *listener_new(struct event_base *base, int fd,
                              void (*on_connection)(void *context, int fd), void *context);
void listener_free(struct listener *listener);

int socket_dial_unix(const char *path, struct error *err);

/* Each read or write of *out times out after `timeout_ms`. Fails with -ENOENT if nothing
 * listens. */
int socket_connect_unix(const char *path, int64_t timeout_ms, FILE **out, struct error *err);

/* 0 waits for ever. */
void socket_set_timeout(int fd, int64_t timeout_ms);

/* Sends a state such as "READY=1" to systemd, if it asked for them. Never waits. */
void socket_notify_systemd(const char *state);
