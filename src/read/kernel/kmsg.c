/* SPDX-License-Identifier: Apache-2.0 */
#include "read/kernel/kmsg.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "base/mem.h"

int kmsg_open(struct kmsg *kmsg, struct error *err)
{
    kmsg->fd = open(kmsg->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY);
    return kmsg->fd < 0 ? error_system(err, -errno, "cannot open %s", kmsg->path) : 0;
}

void kmsg_close(struct kmsg *kmsg)
{
    journal_reader_free(STEAL(kmsg->journal));
    auto_close(&kmsg->fd);
    kmsg->fd = -1;
    kmsg->held.end = kmsg->held.at;
}

int kmsg_fd(const struct kmsg *kmsg)
{
    return kmsg->journal ? journal_reader_fd(kmsg->journal) : kmsg->fd;
}

void kmsg_wait(const struct kmsg *kmsg)
{
    poll(&(struct pollfd){.fd = kmsg_fd(kmsg), .events = POLLIN}, 1, SECOND_MS);
}

/* "4,5122,7741902671,-;message" */
static bool parse_place(struct span line, struct kmsg_place *out)
{
    uint64_t priority = 0;
    return span_take_number(&line, &priority) && span_take(&line, ",") &&
           span_take_number(&line, &out->sequence) && span_take(&line, ",") &&
           span_take_number(&line, &out->time_us);
}

/* Reads the first record at or after kmsg->place into kmsg->held. */
static int read_record(struct kmsg *kmsg, struct error *err)
{
    for (;;) {
        /* EPIPE means overwritten records. The next record's sequence number shows the gap. */
        ssize_t length = read(kmsg->fd, kmsg->record, sizeof kmsg->record);
        if (length < 0 && (errno == EPIPE || errno == EINTR))
            continue;
        if (length == 0 || (length < 0 && errno == EAGAIN))
            return 0;
        if (length < 0)
            return error_system(err, -errno, "cannot read %s", kmsg->path);

        struct span line =
            span_take_field(&(struct span){kmsg->record, kmsg->record + length}, '\n');
        struct kmsg_place at;
        if (!parse_place(line, &at))
            return error_set(err, -EILSEQ, "%s is a device, but not the kernel's log", kmsg->path);
        if (at.sequence >= kmsg->place.sequence) {
            kmsg->held = line;
            return 1;
        }
    }
}

/* In a flood of messages, more records are overwritten while the journal is read. If we used the
 * journal for every gap, we would never get back to the device. */
static void open_journal(struct kmsg *kmsg, struct kmsg_place gap_end)
{
    bool knows_start = kmsg->place.time_us || !kmsg->place.sequence;
    if (!kmsg->root || kmsg->behind || !knows_start)
        return;
    kmsg->behind = true;
    kmsg->journal =
        journal_reader_new(kmsg->root, kmsg->place.time_us, gap_end.time_us, &kmsg->stuck_journal);
}

/* The journal does not keep sequence numbers. So the gap counts as filled only if the journal has
 * as many records in that time as are missing. */
static int read_journal(struct kmsg *kmsg, struct kmsg_place gap_end, struct span *line)
{
    bool is_filled = kmsg->place.sequence == gap_end.sequence;
    int rc = is_filled ? 0 : journal_reader_next(kmsg->journal, line);
    struct kmsg_place at;
    if (rc > 0 && parse_place(*line, &at))
        kmsg->place = (struct kmsg_place){kmsg->place.sequence + 1, at.time_us + 1};
    if (rc == 0)
        journal_reader_free(STEAL(kmsg->journal));
    return rc;
}

int kmsg_next(struct kmsg *kmsg, struct span *line, struct error *err)
{
    bool is_new = span_empty(kmsg->held);
    int rc = is_new ? read_record(kmsg, err) : 1;
    kmsg->behind &= rc != 0;
    if (rc <= 0)
        return rc;

    struct kmsg_place held = {0};
    parse_place(kmsg->held, &held);
    if (is_new && held.sequence > kmsg->place.sequence)
        open_journal(kmsg, held);
    if (kmsg->journal && (rc = read_journal(kmsg, held, line)) != 0)
        return rc;

    kmsg->lost |= held.sequence > kmsg->place.sequence;
    kmsg->place = (struct kmsg_place){held.sequence + 1, held.time_us + 1};
    *line = kmsg->held;
    kmsg->held.end = kmsg->held.at;
    return 1;
}
