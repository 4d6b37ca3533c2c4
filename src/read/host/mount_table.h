/* SPDX-License-Identifier: Apache-2.0 */
/* mount_table: the list of the host's mounts. Nothing here accesses any mount but the root. */
#pragma once

#include "read/host/host_source.h"

struct mount_entry {
    char *path, *type, *source, *options;
    bool is_read_only;
    bool was_forced; /* read-only: the filesystem is, and the mount was not asked to be */
};

struct mount_table {
    struct mount_entry *entries;
    size_t count;
};

/* Prefers the table of process 1, because we may be in a sandbox where everything is read-only; and
 * under another root there may be no other table. Call it in a child: the result is never freed. */
struct mount_table mount_table_read(const struct host_source *source);

/* The mount that contains `path`, or NULL. Of stacked mounts, it is the top one. */
const struct mount_entry *mount_table_find(const struct mount_table *table, const char *path);

/* Follows the symbolic links in `path` that lie on a local root filesystem, as /scratch often does.
 * Any other mount might not answer. The caller owns the result. */
char *mount_table_follow(const struct mount_table *table, const struct host_source *source,
                         const char *path);

/* Whether it is a network or FUSE mount, or an autofs mount, which may become one. */
bool mount_is_remote(const struct mount_entry *mount);

/* Whether the automounter made this mount, and will unmount it later. */
bool mount_is_automatic(const struct mount_table *table, const struct mount_entry *mount);
