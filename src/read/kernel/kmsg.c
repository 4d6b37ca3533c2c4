/* SPDX-License-Identifier: Apache-2.0 */
#include "read/kernel/kmsg.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/param.h>
#include <syslog.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/program.h"
#include "base/text.h"
#include "read/host/machine.h"
#include "read/kernel/journal.h"

#define JOURNAL_TIMEOUT_MS (10 * SECOND_MS)

/* The journal is searched by wall-clock time, and the kernel log's clock drifts from that. */
#define DRIFT_MS HOUR_MS

/* A run of journalctl, which is read without blocking. */
struct journal_reader {
    uint64_t from_us;
    int64_t deadline_ms;
    pid_t pid;
    int fd;
    struct span unread; /* of `output` */
    char output[64 * 1024];
    char line[8192];
};

int kmsg_open(struct kmsg *kmsg, struct error *err)
{
    kmsg->fd = open(kmsg->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY);
    return kmsg->fd < 0 ? error_system(err, -errno, "cannot open %s", kmsg->path) : 0;
}

static void close_journal(struct kmsg *kmsg)
{
    if (!kmsg->journal)
        return;
    close(kmsg->journal->fd);
    child_guard_kill(&kmsg->stuck_journal, kmsg->journal->pid, CHILD_EXIT_WAIT_MS);
    free(STEAL(kmsg->journal));
}

void kmsg_close(struct kmsg *kmsg)
{
    close_journal(kmsg);
    auto_close(&kmsg->fd);
    kmsg->fd = -1;
    kmsg->held.end = kmsg->held.at;
}

int kmsg_fd(const struct kmsg *kmsg)
{
    return kmsg->journal ? kmsg->journal->fd : kmsg->fd;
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

static json_t *make_command(const char *root, uint64_t from_us)
{
    struct machine machine = machine_read(root);
    char boot_id[sizeof machine.boot_id] = "";
    for (struct span rest = span_of(machine.boot_id); !span_empty(rest);) {
        struct span digits = span_take_field(&rest, '-');
        text_append(boot_id, sizeof boot_id, "%.*s", SPAN_ARGS(digits));
    }
    int64_t since_ms = clock_wall_ms() - clock_uptime_ms() + (int64_t)(from_us / 1000) - DRIFT_MS;
    AUTO_FREE char *since = xasprintf("--since=@%" PRId64, MAX(since_ms, 0) / SECOND_MS);
    return json_pack(
        "[s s s s s++ s+ s s*]", "journalctl", "--quiet", "--output=json",
        "--output-fields=MESSAGE,SYSLOG_FACILITY,_SOURCE_MONOTONIC_TIMESTAMP,_TRANSPORT",
        "--root=", root, "/", "_BOOT_ID=", boot_id, "_TRANSPORT=kernel", from_us ? since : NULL);
}

/* In a flood of messages, more records are overwritten while the journal is read. If we used the
 * journal for every gap, we would never get back to the device. */
static void open_journal(struct kmsg *kmsg)
{
    bool knows_start = kmsg->place.time_us || !kmsg->place.sequence;
    if (!kmsg->root || kmsg->behind || !knows_start)
        return;
    kmsg->behind = true;

    json_auto_t *words = make_command(kmsg->root, kmsg->place.time_us);
    json_auto_t *environment = json_pack("[s]", SHELL_PATH);
    pid_t pid = 0;
    int fd =
        program_start(&(struct program){words, environment, .guard = &kmsg->stuck_journal}, &pid);
    if (fd < 0)
        return;
    struct journal_reader *reader = kmsg->journal = xcalloc(1, sizeof *reader);
    reader->from_us = kmsg->place.time_us;
    reader->deadline_ms = clock_uptime_ms() + JOURNAL_TIMEOUT_MS;
    reader->pid = pid;
    reader->fd = fd;
    reader->unread = (struct span){reader->output, reader->output};
}

/* An entry always fits in the buffer, because the kernel's records are short. */
static int next_entry(struct journal_reader *reader, struct span *entry)
{
    while (!memchr(reader->unread.at, '\n', span_len(reader->unread))) {
        size_t kept = span_len(reader->unread);
        memmove(reader->output, reader->unread.at, kept);
        ssize_t got = read(reader->fd, reader->output + kept, sizeof reader->output - kept);
        reader->unread = (struct span){reader->output, reader->output + kept + MAX(got, 0)};
        if (got <= 0)
            return got < 0 && errno == EAGAIN ? -EAGAIN : 0;
    }
    *entry = span_take_field(&reader->unread, '\n');
    return 1;
}

/* Returns 1 with the gap's next record, in the device's format; -EAGAIN; or 0 at the end. The
 * journal does not keep sequence numbers. So the gap counts as filled only if the journal has as
 * many records in that time as are missing. */
static int read_journal(struct kmsg *kmsg, struct kmsg_place gap_end, struct span *line)
{
    struct journal_reader *reader = kmsg->journal;
    while (kmsg->place.sequence != gap_end.sequence && clock_uptime_ms() < reader->deadline_ms) {
        struct span text;
        int rc = next_entry(reader, &text);
        if (rc <= 0)
            return rc;

        struct log_line parsed;
        json_auto_t *entry = journal_parse(text, &parsed);
        uint64_t us = 0;
        if (!entry || !journal_kernel_time(entry, &us) || us < reader->from_us)
            continue;
        if (us >= gap_end.time_us)
            return 0;
        text_format(reader->line, sizeof reader->line, "%d,0,%" PRIu64 ",-;%.*s",
                    parsed.kind == LINE_KERNEL ? LOG_KERN : LOG_USER, us,
                    SPAN_ARGS(parsed.message));
        *line = span_of(reader->line);
        kmsg->place = (struct kmsg_place){kmsg->place.sequence + 1, us + 1};
        return 1;
    }
    return 0;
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
        open_journal(kmsg);
    if (kmsg->journal && (rc = read_journal(kmsg, held, line)) != 0)
        return rc;
    close_journal(kmsg);

    kmsg->lost |= held.sequence > kmsg->place.sequence;
    kmsg->place = (struct kmsg_place){held.sequence + 1, held.time_us + 1};
    *line = kmsg->held;
    kmsg->held.end = kmsg->held.at;
    return 1;
}
