/* SPDX-License-Identifier: Apache-2.0 */
#include "read/kmsg.h"

#include <errno.h>
#include <unistd.h>

int kmsg_next(struct kmsg *kmsg, struct span *line, struct error *err)
{
    ssize_t length;
    while ((length = read(kmsg->fd, kmsg->record, sizeof kmsg->record)) < 0 && errno == EPIPE)
        kmsg->lost = true;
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

    kmsg->lost |= !kmsg->started && sequence > 0;
    kmsg->started = true;
    *line = text;
    return 1;
}
