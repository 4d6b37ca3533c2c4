/* SPDX-License-Identifier: Apache-2.0 */
/* probe_series: in a probe's child, a series of calls to the driver or to one GPU. It posts each
 * call before it is made, and the result at the end. */
#pragma once

#include "read/gpu/probe_shm.h"

struct probe_series {
    struct probe_shm_slot *slot;
    struct probe_progress progress;
    struct probe_result failure; /* its code is 0 until a call fails */
    bool started;                /* the driver, or the GPU, has started */
};

/* Posts that a step which can block is about to begin. */
void probe_series_begin_call(struct probe_series *series, const char *name);

void probe_series_finish(struct probe_series *series);
