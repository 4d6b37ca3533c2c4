/* SPDX-License-Identifier: Apache-2.0 */
/* kmsg: reads the records of /dev/kmsg in order. Records that the kernel has overwritten are read
 * from the journal, if it has them. */
#pragma once

#include "base/child_guard.h"
#include "base/error.h"
#include "base/span.h"

/* A zeroed place is the start of the boot. */
struct kmsg_place {
    uint64_t sequence; /* of the next record */
    uint64_t time_us;  /* the earliest time of the next record; or 0 */
};

/* Set the first three fields. */
struct kmsg {
    const char *path;        /* borrowed */
    const char *root;        /* where the journal is, or NULL to use none; borrowed */
    struct kmsg_place place; /* earlier records are skipped */
    int fd;
    bool lost; /* records were in neither the device nor the journal; the caller resets it */

    struct journal_reader *journal; /* while it is being read */
    struct child_guard stuck_journal;
    bool behind;      /* the journal has been read since the device was last read to its end */
    struct span held; /* the device's next line, in `record` */
    char record[8192];
};

int kmsg_open(struct kmsg *kmsg, struct error *err);
void kmsg_close(struct kmsg *kmsg);

/* Returns 1 with a record's line, valid until the next call; 0 when caught up; -EAGAIN while
 * waiting for the journal; or an error. */
int kmsg_next(struct kmsg *kmsg, struct span *line, struct error *err);

/* The descriptor that becomes readable when there may be more. kmsg_next() can change it. */
int kmsg_fd(const struct kmsg *kmsg);

/* After -EAGAIN: waits until there may be more, or for a second. */
void kmsg_wait(const struct kmsg *kmsg);
