/* SPDX-License-Identifier: Apache-2.0 */
/* child: runs this same program again for work that may never return, and reads fixed-size
 * records from it until a deadline. A process stuck in a driver can outlive SIGKILL, so nothing
 * here waits for one to end, and it holds none of its parent's files open. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

struct child {
    pid_t pid;
    int fd;
};

int child_start(char *const argv[], struct child *out, struct error *err);

/* Returns 0 with a record, -ETIMEDOUT at `deadline_ms` on the uptime clock, or -EPIPE when the
 * child has gone. */
int child_receive(const struct child *child, void *record, size_t size, int64_t deadline_ms);

/* Kills the child if it still runs. Does nothing to a zeroed one. */
void child_stop(struct child *child);

/* In the child: first drops what was inherited and ties its life to its parent's. */
void child_begin(void);

/* In the child: sends a record of at most PIPE_BUF bytes whole, from any thread. */
void child_send(const void *record, size_t size);
