/* SPDX-License-Identifier: Apache-2.0 */
/* mounts: the network and FUSE filesystems of a sample, and which one a thread is waiting on. Only
 * names are read: a stat() through a process's open file would hang with it. */
#pragma once

#include "model/sample.h"

void mounts_read(int proc, struct sample *sample);

/* Returns an index into the sample's mounts, or -1. */
int mounts_find_awaited(const struct sample *sample, int process_directory,
                        const struct thread_sample *thread);
