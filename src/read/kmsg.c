/* SPDX-License-Identifier: Apache-2.0 */
#include "read/kmsg.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

int kmsg_open(struct kmsg *kmsg, struct error *err)
{
    kmsg->fd = open(kmsg->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY);
    return kmsg->fd < 0 ? error_system(err, -errno, "cannot open %s", kmsg->path) : 0;
}

int kmsg_next(struct kmsg *kmsg, struct span *line, struct error *err)
{
    for (;;) {
        /* EPIPE is an overrun. The next read gives the oldest record left, and its number tells. */
        ssize_t length = read(kmsg->fd, kmsg->record, sizeof kmsg->record);
        if (length < 0 && (errno == EPIPE || errno == EINTR))
            continue;
        if (length == 0 || (length < 0 && errno == EAGAIN))
            return 0;
        if (length < 0)
            return error_system(err, -errno, "cannot read %s", kmsg->path);

        struct span record = {kmsg->record, kmsg->record + length};
        struct span text = span_take_field(&record, '\n'), header = text;
        uint64_t priority = 0, sequence = 0;
        if (!span_take_number(&header, &priority) || !span_take(&header, ",") ||
            !span_take_number(&header, &sequence))
            return error_set(err, -EILSEQ, "%s is a device, but not the kernel's log", kmsg->path);
        if (sequence < kmsg->next_sequence)
            continue;

        kmsg->lost |= sequence > kmsg->next_sequence;
        kmsg->next_sequence = sequence + 1;
        *line = text;
        return 1;
    }
}
