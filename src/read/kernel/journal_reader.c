/* SPDX-License-Identifier: Apache-2.0 */
#include "read/kernel/journal_reader.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>
#include <syslog.h>
#include <unistd.h>

#include "base/program.h"
#include "base/text.h"
#include "read/host/machine.h"
#include "read/kernel/journal.h"

/* The journal is searched by wall-clock time, and the kernel log's clock drifts from that. */
#define DRIFT_MS HOUR_MS

struct journal_reader {
    uint64_t from_us, before_us;
    int64_t deadline_ms;
    pid_t pid;
    struct child_guard *guard;
    int fd;
    struct span unread; /* of `output` */
    char output[64 * 1024];
    char line[8192];
};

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

struct journal_reader *journal_reader_new(const char *root, uint64_t from_us, uint64_t before_us,
                                          struct child_guard *guard)
{
    json_auto_t *words = make_command(root, from_us);
    json_auto_t *environment = json_pack("[s]", SHELL_PATH);
    pid_t pid = 0;
    int fd = program_start(&(struct program){words, environment, .guard = guard}, &pid);
    if (fd < 0)
        return NULL;

    struct journal_reader *reader = xcalloc(1, sizeof *reader);
    reader->from_us = from_us;
    reader->before_us = before_us;
    reader->deadline_ms = clock_uptime_ms() + JOURNAL_TIMEOUT_MS;
    reader->pid = pid;
    reader->guard = guard;
    reader->fd = fd;
    reader->unread = (struct span){reader->output, reader->output};
    return reader;
}

void journal_reader_free(struct journal_reader *reader)
{
    if (!reader)
        return;
    close(reader->fd);
    child_guard_kill(reader->guard, reader->pid, CHILD_EXIT_WAIT_MS);
    free(reader);
}

int journal_reader_fd(const struct journal_reader *reader)
{
    return reader->fd;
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

int journal_reader_next(struct journal_reader *reader, struct span *line)
{
    while (clock_uptime_ms() < reader->deadline_ms) {
        struct span text;
        int rc = next_entry(reader, &text);
        if (rc <= 0)
            return rc;

        struct log_line parsed;
        json_auto_t *entry = journal_parse(text, &parsed);
        uint64_t us = 0;
        if (!entry || !journal_kernel_time(entry, &us) || us < reader->from_us)
            continue;
        if (us >= reader->before_us)
            return 0;
        text_format(reader->line, sizeof reader->line, "%d,0,%" PRIu64 ",-;%.*s",
                    parsed.kind == LINE_KERNEL ? LOG_KERN : LOG_USER, us,
                    SPAN_ARGS(parsed.message));
        *line = span_of(reader->line);
        return 1;
    }
    return 0;
}
