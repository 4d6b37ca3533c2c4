/* SPDX-License-Identifier: Apache-2.0 */
/* probe_lock: keeps a second probe from starting beside one that is stuck, in whichever of our
 * processes that began. It needs no file: the turn is a socket's name, which a process holds until
 * it has really ended, however long after being killed. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct probe_lock_name {
    char text[16];
};

/* The process name of whoever has the turn for `what`, under that root. */
struct probe_lock_name probe_lock_name(const char *root, const char *what);

/* For a child, which keeps the turn until it ends, or calls probe_lock_release(). Fails if another
 * of this user's processes still has it after `patience_ms`. */
bool probe_lock_take(struct probe_lock_name name, int64_t patience_ms);

/* Ends the turn that this process last asked for, so that it can go on to other work. */
void probe_lock_release(void);
