/* SPDX-License-Identifier: Apache-2.0 */
/* mounts: reads the expected mounts and files, and any other network mounts. The mount table is
 * read first. Everything that accesses a mount is done by a separate probe for that mount. */
#pragma once

#include "read/host/host_source.h"

struct mount_table {
    struct mount_entry *entries;
    size_t count;
};

struct mounts_plan {
    struct mount_table table;
    json_t *probes; /* maps each mount's path to the indices of its items */
};

/* Accesses no mount but the root. With `wants_all`, local disks get items too. */
struct mounts_plan mounts_plan_make(const struct host_source *source, bool wants_all);

/* Call it in a separate child, because it may never return. Without the mount's lock, which an
 * earlier probe holds while it is stuck, it only marks the items as queued. */
void mounts_probe(const struct host_source *source, const struct mounts_plan *plan,
                  const char *mount, bool has_lock);
