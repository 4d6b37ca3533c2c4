/* SPDX-License-Identifier: Apache-2.0 */
/* kmsg: the records of the kernel's log device, from the oldest that it still holds. */
#pragma once

#include "base/error.h"
#include "base/span.h"

struct kmsg {
    int fd;           /* opened with O_NONBLOCK; borrowed */
    const char *path; /* borrowed */
    bool started;
    bool lost; /* the kernel overwrote some records before we read them */
    char record[8192];
};

/* Returns 1 with a record's line, borrowed until the next call; 0 when caught up; or an error. */
int kmsg_next(struct kmsg *kmsg, struct span *line, struct error *err);
