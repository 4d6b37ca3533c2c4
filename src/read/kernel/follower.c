/* SPDX-License-Identifier: Apache-2.0 */
#include "read/kernel/follower.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "read/kernel/log.h"
#include "read/kernel/log_skip.h"

enum {
    RECORDS_AT_ONCE = 512,
    SETTLE_MS = 900, /* for a rotated file to reappear, or a line to be finished */
};

struct follower {
    struct log_cursor *cursor;
    struct follow_counts *counts;
    struct log_context context;
    struct log_parser parser;
    int64_t probation_ms;
    int poller;
    struct kmsg kmsg;
    struct tail tail;
    struct log_skip skip;

    bool is_saved_copy;
    bool caught_up;
    bool is_first_read; /* no record of this boot has been read from the device yet */
    bool ends_cut;      /* the file ends in the middle of a line that may report a fault */
    int64_t missing_since_ms, unfinished_since_ms;
    uint64_t unfinished_hash;
    enum coverage_state coverage; /* as last reported */
    struct error detail;
};

static void wake_on(const struct follower *follower, int fd)
{
    epoll_ctl(follower->poller, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN});
}

struct follower *follower_new(const char *path, const char *root, const struct policy *policy,
                              struct observer observer, struct log_cursor *cursor,
                              struct follow_counts *counts)
{
    struct follower *follower = xcalloc(1, sizeof *follower);
    follower->is_saved_copy = log_is_saved_copy(path);
    follower->cursor = cursor;
    follower->counts = counts;
    follower->probation_ms = policy->probation_ms;
    follower->context = (struct log_context){observer, matcher_new(policy)};
    follower->parser = (struct log_parser){&follower->context, "this node", .one_node = true};
    log_parser_begin(&follower->parser);
    log_parser_own_host(&follower->parser)->memory.optional = cursor->optional;

    follower->kmsg.fd = follower->tail.fd = -1;
    follower->kmsg.path = follower->tail.path = path;
    follower->kmsg.root = root;
    follower->kmsg.place = cursor->device;
    follower->is_first_read = !cursor->device.sequence;
    follower->tail.place = cursor->place;
    follower->tail.watcher = follower->poller = -1;
    return follower;
}

void follower_free(struct follower *follower)
{
    if (!follower)
        return;
    tail_close(&follower->tail);
    auto_close(&follower->tail.watcher);
    kmsg_close(&follower->kmsg);
    auto_close(&follower->poller);
    hosts_clear(&follower->context.hosts);
    matcher_free(follower->context.matcher);
    free(follower);
}

/* Closing an inotify descriptor takes about 10 ms, so create one only if the caller polls. */
int follower_make_fd(struct follower *follower)
{
    follower->poller = epoll_create1(EPOLL_CLOEXEC);
    follower->tail.watcher = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    wake_on(follower, follower->tail.watcher);
    return follower->poller;
}

bool follower_is_caught_up(const struct follower *follower)
{
    return follower->caught_up;
}

bool follower_is_in_journal(const struct follower *follower)
{
    return follower->kmsg.journal != NULL;
}

PRINTF_LIKE(3)
static void set_coverage(struct follower *follower, enum coverage_state coverage,
                         const char *format, ...)
{
    struct error detail;
    FORMAT_INTO(detail.text, format);
    if (coverage == follower->coverage && strcmp(detail.text, follower->detail.text) == 0)
        return;
    follower->coverage = coverage;
    follower->detail = detail;

    struct observation seen = {OBSERVED_COVERAGE, .boot = BOOT_FIRST, .source = SOURCE_KERNEL_LOG,
                               .text = span_of(detail.text),
                               .coverage = {coverage, follower->cursor->partial}};
    follower->context.observer.observe(follower->context.observer.context, &seen);
}

static void report_gap(struct follower *follower)
{
    set_coverage(
        follower, COVERAGE_BLIND, "%s; the log is blind until no line has been lost for %s",
        follower->kmsg.fd >= 0
            ? "the kernel overwrote lines before they were read, and the journal lacks some"
            : "lines were lost when the file was truncated or rotated",
        duration_format(follower->probation_ms).text);
}

/* Any of the lost lines may have reported a fault. */
static void note_gap(struct follower *follower)
{
    follower->cursor->partial = true;
    follower->cursor->gap_boot_ms = clock_boot_ms();
    follower->counts->gaps++;
    report_gap(follower);
}

static bool has_recent_gap(const struct follower *follower)
{
    int64_t gap_ms = follower->cursor->gap_boot_ms;
    return gap_ms && clock_boot_ms() - gap_ms < follower->probation_ms;
}

/* The device stays readable while the journal is read, so do not poll it then. */
static void wake_on_next_record(const struct follower *follower)
{
    if (follower->kmsg.journal)
        epoll_ctl(follower->poller, EPOLL_CTL_DEL, follower->kmsg.fd, NULL);
    wake_on(follower, kmsg_fd(&follower->kmsg));
}

static int read_device(struct follower *follower, struct error *err)
{
    struct kmsg *kmsg = &follower->kmsg;
    if (kmsg->fd < 0) {
        int rc = kmsg_open(kmsg, err);
        if (rc < 0)
            return rc;
        wake_on(follower, kmsg->fd);
    }

    follower->parser.boot_ms = clock_wall_ms() - clock_uptime_ms();
    struct span line;
    bool was_behind = kmsg->behind;
    int rc = 1;
    for (int i = 0; i < RECORDS_AT_ONCE && (rc = kmsg_next(kmsg, &line, err)) > 0; i++) {
        if (kmsg->lost && !follower->is_first_read)
            note_gap(follower);
        follower->is_first_read &= kmsg->journal != NULL;
        follower->cursor->partial |= kmsg->lost;
        kmsg->lost = false;
        follower->cursor->device = kmsg->place;
        follower->counts->lines++;
        log_parser_add(&follower->parser, line, false);
    }
    if (rc < 0 && rc != -EAGAIN)
        kmsg_close(kmsg);
    else if (kmsg->behind || was_behind)
        wake_on_next_record(follower);
    follower->caught_up |= rc == 0;
    return rc;
}

/* Reads a last line that has no newline, if it has stopped growing and is complete enough. */
static void read_unfinished(struct follower *follower)
{
    struct span text = follower->tail.unfinished;
    struct matcher *matcher = follower->context.matcher;
    int64_t now_ms = clock_uptime_ms();
    if (span_hash(text) != follower->unfinished_hash) {
        follower->unfinished_hash = span_hash(text);
        follower->unfinished_since_ms = follower->caught_up ? now_ms : 0;
    }
    follower->ends_cut = false;
    if (span_empty(text) || now_ms - follower->unfinished_since_ms < SETTLE_MS)
        return;

    struct log_line line;
    log_prefix_parse(text, 0, &line);
    follower->cursor->foreign |= !follower->tail.place.offset && line.kind == LINE_BARE;
    follower->ends_cut = line.kind != LINE_USER && matcher_finds_cut(matcher, line.message);
    if (!matcher_ignores(matcher, line.message) && log_parser_add(&follower->parser, text, true))
        tail_pass_unfinished(&follower->tail);
}

static int read_file(struct follower *follower, struct error *err)
{
    struct tail *tail = &follower->tail;
    char wake_ups[4096];
    while (read(tail->watcher, wake_ups, sizeof wake_ups) == sizeof wake_ups)
        continue;

    struct span lines;
    int rc = tail_next(tail, &lines, err);
    if (tail->lost)
        note_gap(follower);
    tail->lost = false;
    bool from_start = !follower->caught_up && !follower->cursor->place.offset;
    while (rc > 0 && !span_empty(lines)) {
        struct span line = span_take_field(&lines, '\n');
        follower->counts->lines++;
        follower->cursor->foreign |= from_start && !span_empty(span_trim(line));
        log_skip_add(&follower->skip, &follower->parser, line);
    }
    if (rc == 0)
        read_unfinished(follower);
    follower->ends_cut &= rc == 0;
    follower->cursor->foreign &= !follower->parser.recognised;
    follower->cursor->place = tail->place;
    follower->caught_up |= rc == 0 || !tail->backlog;

    if (rc != -ENOENT || tail->fd < 0)
        follower->missing_since_ms = 0;
    else if (!follower->missing_since_ms)
        follower->missing_since_ms = clock_uptime_ms();
    return follower->missing_since_ms && clock_uptime_ms() - follower->missing_since_ms < SETTLE_MS
               ? 0
               : rc;
}

static bool is_device(const struct follower *follower)
{
    struct stat status;
    return follower->kmsg.fd >= 0 ||
           (follower->tail.fd < 0 && stat(follower->kmsg.path, &status) == 0 &&
            S_ISCHR(status.st_mode));
}

bool follower_read(struct follower *follower)
{
    struct error err;
    follower->parser.calendar.now_ms = clock_wall_ms();
    int rc = is_device(follower) ? read_device(follower, &err) : read_file(follower, &err);
    follower->cursor->optional = follower->parser.own_host->memory.optional;

    if (follower->kmsg.journal) {
        set_coverage(follower, COVERAGE_BLIND, "overwritten lines are being read from the journal");
    } else if (rc < 0) {
        follower->caught_up = true;
        log_add_advice(rc, &err);
        set_coverage(follower, COVERAGE_BLIND, "%s", err.text);
    } else if (follower->caught_up && follower->cursor->foreign) {
        set_coverage(follower, COVERAGE_BLIND, "%s " NOT_A_LOG, follower->kmsg.path);
    } else if (follower->is_saved_copy) {
        set_coverage(follower, COVERAGE_BLIND,
                     "%s is a saved log, which cannot be followed; use sickbay scan",
                     follower->kmsg.path);
    } else if (has_recent_gap(follower)) {
        report_gap(follower);
    } else if (follower->ends_cut) {
        set_coverage(follower, COVERAGE_BLIND, "%s " ENDS_CUT, follower->kmsg.path);
    } else if (follower->caught_up) {
        set_coverage(follower, COVERAGE_OK, "%s%s", follower->kmsg.path,
                     follower->cursor->partial ? "; some lines are lost" : "");
    }
    return rc > 0;
}

void follower_catch_up(struct follower *follower)
{
    while (!follower->caught_up)
        if (!follower_read(follower) && follower->kmsg.journal)
            kmsg_wait(&follower->kmsg);
}
