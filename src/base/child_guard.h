/* SPDX-License-Identifier: Apache-2.0 */
/* child_guard: a process that is stuck in a driver or a filesystem can outlive SIGKILL. We must not
 * wait for it, and must not start a second one that would get stuck in the same place. Its parent
 * checks for it by pid. Our other processes check a lock, which the kernel releases only when the
 * process has really ended. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum {
    CHILD_EXIT_WAIT_MS = 100 /* enough for a killed child to end, unless it is stuck */
};

/* Remembers one child that was killed and has not ended. Zeroed, it has none. */
struct child_guard {
    pid_t pid;
};

/* Kills a child, or a process group if `pid` is negative, and waits at most `wait_ms` for its end.
 * `guard` may be NULL. */
void child_guard_kill(struct child_guard *guard, pid_t pid, int64_t wait_ms);

/* Whether the child still exists. Reaps it if it has ended. Accepts NULL. */
bool child_guard_is_alive(struct child_guard *guard);

/* In a child: locks `what` under `root`, until the process ends or calls child_guard_unlock().
 * Fails if another of this user's processes still has the lock after `wait_ms`. The lock is the
 * name of a socket, so it needs no disk, but it covers only one network namespace. */
bool child_guard_lock(const char *root, const char *what, int64_t wait_ms);
void child_guard_unlock(void);

/* Locks an open file, until every process that has the descriptor has ended. Unlike a socket's
 * name, this is seen from other containers. Fails if the file is locked, unless `waits`. */
bool child_guard_lock_file(int fd, bool waits);
bool child_guard_file_is_locked(int fd);
