/* SPDX-License-Identifier: Apache-2.0 */
/* mount_table: the host's mounts, by name alone. Nothing here touches any but the root. */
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

/* Our own view may be a sandbox's, in which all is read-only. So the first process's stands above
 * it; and under another root it is the only one. It is for a child, and is never freed. */
struct mount_table mount_table_read(const struct host_source *source);

/* The mount that has `path` in it, which is the last of any that are stacked; or NULL. */
const struct mount_entry *mount_table_find(const struct mount_table *table, const char *path);

/* Follows the symbolic links in `path` that lie on a local root filesystem, as /scratch often does.
 * Any other mount might not answer. The caller owns the result. */
char *mount_table_follow(const struct mount_table *table, const struct host_source *source,
                         const char *path);

/* Whether another machine or a program serves it, or may once it is triggered. */
bool mount_is_remote(const struct mount_entry *mount);

/* Whether the mount is one that the automounter has made, and will take away. */
bool mount_is_automatic(const struct mount_table *table, const struct mount_entry *mount);
