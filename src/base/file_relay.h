/* SPDX-License-Identifier: Apache-2.0 */
/* file_relay: writes a file through a separate process, because its filesystem may stall. A thread
 * is not enough: each child that we start closes its copy of our files, and on such a filesystem
 * that can block too. Start all relays before any thread. */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "base/error.h"

struct file_relay {
    FILE *in; /* never blocks; what does not fit in 1 MiB meanwhile is lost */
    pid_t pid;
};

/* Takes over `fd`. */
int file_relay_start(int fd, struct file_relay *out, struct error *err);

/* Waits until all is written, however long that takes. Does nothing to a zeroed one. */
void file_relay_finish(struct file_relay *relay);
