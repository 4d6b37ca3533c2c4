/* SPDX-License-Identifier: Apache-2.0 */
/* rotation: the files that a log has been rotated into: "messages.1", "messages-20260702" and the
 * like beside it, compressed or not. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

struct rotated_file {
    char *path;
    uint64_t inode;
    int64_t modified_ns;
    uint64_t age; /* the number in a name that has one rather than a date; higher is older */
    bool numbered, compressed;
};

struct rotation {
    struct rotated_file *files; /* oldest first, without the log itself */
    size_t count;
};

/* Leaves out those that were last written well before `since_ns`. */
struct rotation rotation_list(const char *log, int64_t since_ns);
void rotation_clear(struct rotation *rotation);

static inline int64_t modified_ns(const struct stat *status)
{
    return status->st_mtim.tv_sec * INT64_C(1000000000) + status->st_mtim.tv_nsec;
}
