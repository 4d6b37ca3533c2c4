/* SPDX-License-Identifier: Apache-2.0 */
/* mounts: reads the expected mounts and files, and any other network mounts. The mount table is
 * read first. Everything that accesses a mount is done by a separate probe for that mount. */
#pragma once

#include "read/host/mount_table.h"

struct mounts_plan {
    struct mount_table table;
    json_t *probes; /* maps each mount's path to the indices of its items */
};

/* With `wants_all`, local disks get items too. */
struct mounts_plan mounts_plan_make(const struct host_source *source, bool wants_all);

/* Call it in a separate child, because it may never return. */
void mounts_probe(const struct host_source *source, const struct mounts_plan *plan,
                  const char *mount);

/* For a probe that may not start, since an earlier one is stuck. */
void mounts_mark_queued(const struct host_source *source, const struct mounts_plan *plan,
                        const char *mount);
