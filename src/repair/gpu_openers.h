/* SPDX-License-Identifier: Apache-2.0 */
/* gpu_openers: finds the processes that have a GPU open or mapped. It uses /proc, because a probe
 * may hang on a GPU that needs a reset. It reads every process, so run it on a thread. */
#pragma once

#include <jansson.h>

#include "base/child_guard.h"
#include "base/error.h"

struct gpu_opener_search {
    const char *root;
    bool counts_gpus;
    const json_t *gpus;     /* a list of PCI addresses; NULL for all */
    const char *daemons[2]; /* processes that count even without a GPU; a name may be empty */
    bool driver_is_stuck;   /* set on a timeout; then the driver is not read, and all GPUs count */
    struct child_guard *guard; /* keep it for the next search */
};

/* Adds "name[pid]" to the keys of `found` for each such process, except the GPU vendor's services.
 * The value is its folder in /proc. Fails if a process cannot be read. */
int gpu_openers_find(struct gpu_opener_search *search, json_t *found, struct error *err);
