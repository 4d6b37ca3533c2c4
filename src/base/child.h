/* SPDX-License-Identifier: Apache-2.0 */
/* child: runs this same program again, for work that may never return. Parent and child share a
 * block of memory and exchange fixed-size records. A process stuck in a driver can survive SIGKILL,
 * so nothing here blocks until one ends, and the child closes its parent's files. */
#pragma once

#include "base/child_guard.h"
#include "base/error.h"

struct child {
    pid_t pid;
    int fd;
    const void *shared; /* zeroed at first */
    size_t shared_size;
};

int child_start(char *const argv[], size_t shared_size, struct child *out, struct error *err);

/* Never waits: a child that is not reading misses the record. */
void child_send_request(const struct child *child, const void *record, size_t size);

/* Returns 0 with a record, -ETIMEDOUT at `deadline_ms` on the uptime clock, or -EPIPE when the
 * child has gone. */
int child_receive(const struct child *child, void *record, size_t size, int64_t deadline_ms);

/* These kill the child, and do nothing to a zeroed one. `guard` and `wait_ms` are as for
 * child_guard_kill(). */
void child_stop(struct child *child);
void child_stop_guarded(struct child *child, struct child_guard *guard, int64_t wait_ms);

/* Kills the child but keeps the shared memory, which then no longer changes. */
void child_freeze(const struct child *child);

/* In the child, before child_begin(): has systemd run this program with `arguments` (shell text) as
 * a transient service, outside our unit's sandbox. That process takes the child's place, but is not
 * killed with the parent, so it must end by itself. Exits when it has. Returns if systemd did not
 * run it. */
void child_leave_sandbox(const char *arguments, const char *description);

/* In the child: closes inherited files, arranges to be killed when the parent ends, and returns the
 * shared memory. */
void *child_begin(size_t shared_size);

/* In the child. Both exit if the parent has ended. Any thread may send. */
void child_await(void *record, size_t size);
void child_send(const void *record, size_t size);
