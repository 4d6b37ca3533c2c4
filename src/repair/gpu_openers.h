/* SPDX-License-Identifier: Apache-2.0 */
/* gpu_openers: the processes that have a GPU open or mapped. It goes by /proc, because a GPU that
 * needs a reset may not answer a probe. It reads every process, so it is for a thread. */
#pragma once

#include <jansson.h>

#include "base/child_guard.h"
#include "base/error.h"

struct gpu_opener_search {
    const char *root;
    bool counts_gpus;
    const json_t *gpus;     /* a list of addresses; NULL for all */
    const char *daemons[2]; /* a process of either name counts, whatever it holds; may be empty */
    bool driver_is_stuck;   /* set if it was; it is then not asked again, and every GPU counts */
    struct child_guard *guard; /* keep it for the next search */
};

/* Adds "name[pid]" of each as a key of `found`, leaving out the vendor's own services. Fails if any
 * process cannot be read. */
int gpu_openers_find(struct gpu_opener_search *search, json_t *found, struct error *err);
