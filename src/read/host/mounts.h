/* SPDX-License-Identifier: Apache-2.0 */
/* mounts: the mounts and files that are expected, and any other network mounts. What the mount
 * table says is read at once. Whatever touches a mount is left to one probe for each. */
#pragma once

#include "read/host/mount_table.h"

struct mounts_plan {
    struct mount_table table;
    json_t *probes; /* each mount's path, to the indices of its parts */
};

/* With `wants_all`, local disks have parts too. */
struct mounts_plan mounts_plan_make(const struct host_source *source, bool wants_all);

/* In a child of its own, which may never return. */
void mounts_probe(const struct host_source *source, const struct mounts_plan *plan,
                  const char *mount);

/* For a probe that may not start, since an earlier one is stuck. */
void mounts_mark_queued(const struct host_source *source, const struct mounts_plan *plan,
                        const char *mount);
