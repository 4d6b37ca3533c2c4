/* SPDX-License-Identifier: Apache-2.0 */
/* kmsg: the records of the kernel's log device, from the oldest that it still holds. */
#pragma once

#include "base/error.h"
#include "base/span.h"

struct kmsg {
    const char *path; /* borrowed */
    int fd;
    uint64_t next_sequence; /* earlier records are passed over */
    bool lost;              /* the kernel overwrote some before we read them */
    char record[8192];
};

/* Opens kmsg->path. The caller closes kmsg->fd. */
int kmsg_open(struct kmsg *kmsg, struct error *err);

/* Returns 1 with a record's line, borrowed until the next call; 0 when caught up; or an error. */
int kmsg_next(struct kmsg *kmsg, struct span *line, struct error *err);
