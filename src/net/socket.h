/* SPDX-License-Identifier: Apache-2.0 */
/* socket: listening sockets, and clients of Unix ones, of which systemd's is one. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "base/error.h"

/* These return a descriptor that does not block. */
int socket_listen_tcp(const char *address, struct error *err); /* "host:port" or "[::1]:port" */

/* Anyone may connect. Makes the folder and replaces a dead socket; a live one is -EADDRINUSE. */
int socket_listen_unix(const char *path, struct error *err);

int socket_dial_unix(const char *path, struct error *err);

/* Each step on *out gives up after `timeout_ms`. Fails with -ENOENT if nobody listens. */
int socket_connect_unix(const char *path, int64_t timeout_ms, FILE **out, struct error *err);

/* 0 waits for ever. */
void socket_set_timeout(int fd, int64_t timeout_ms);

/* Sends a state such as "READY=1" to systemd, if it asked for them. Never waits. */
void socket_notify_systemd(const char *state);
