/* SPDX-License-Identifier: Apache-2.0 */
/* kmsg: the records of the kernel's log device, in order. Those that it has overwritten come from
 * the journal, as far as that has them. */
#pragma once

#include "base/error.h"
#include "read/kernel/journal_reader.h"

/* Zeroed, it is the start of the boot. */
struct kmsg_place {
    uint64_t sequence; /* of the next record */
    uint64_t time_us;  /* which is no earlier than this; or 0 */
};

/* Set the first three fields. */
struct kmsg {
    const char *path;        /* borrowed, as is the next */
    const char *root;        /* under which the journal is; or NULL for none */
    struct kmsg_place place; /* earlier records are passed over */
    int fd;
    bool lost; /* some are neither in the device nor in the journal; for the caller to reset */

    struct journal_reader *journal; /* while it is being read */
    struct child_guard stuck_journal;
    bool behind;      /* the journal has been read since the device was last read to its end */
    struct span held; /* the device's next line, in `record` */
    char record[8192];
};

int kmsg_open(struct kmsg *kmsg, struct error *err);
void kmsg_close(struct kmsg *kmsg);

/* Returns 1 with a record's line, borrowed until the next call; 0 when caught up; -EAGAIN while it
 * waits for the journal; or an error. */
int kmsg_next(struct kmsg *kmsg, struct span *line, struct error *err);

/* The descriptor that turns readable when there may be more. It changes. */
int kmsg_fd(const struct kmsg *kmsg);

/* After -EAGAIN: waits until there may be more, or for a second. */
void kmsg_wait(const struct kmsg *kmsg);
