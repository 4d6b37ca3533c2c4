/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/uploader.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/file.h"
#include "base/random.h"
#include "base/task.h"
#include "base/text.h"
#include "net/fleet.h"

enum {
    PAUSE_MS = 200, /* between two uploads, so that a burst of events goes in few requests */
    FIRST_RETRY_MS = 1000,
    BACKLOG_MAX = 1024 * 1024,
};

/* Events as JSON lines. Above BACKLOG_MAX bytes, the oldest are dropped. */
struct backlog {
    char *text;
    size_t length, dropped;
};

/* The events that the server has not acknowledged. While they cannot be delivered, a copy is kept
 * in state_dir. The server ignores an event that it already has. */
struct outbox {
    struct settings settings;
    char *heartbeat; /* outbox_deliver() frees it */
    atomic_bool stop;

    struct backlog unsent;
    bool was_restored, is_on_disk, has_changed;
    int rc; /* of the last delivery */
    struct error err;
};

struct uploader {
    const struct loop *loop;
    struct monitor *monitor;
    struct task *task;
    struct timer *timer;
    struct backlog new_events; /* since the last upload began */
    struct outbox outbox;      /* only the thread may use it while the task is busy */
    int64_t heartbeat_due_ms, not_before_ms;
    unsigned failures;
};

static void backlog_trim(struct backlog *backlog, size_t length_max)
{
    struct span kept = {backlog->text, backlog->text + backlog->length};
    for (; span_len(kept) > length_max; backlog->dropped++)
        span_take_field(&kept, '\n');
    backlog->length = span_len(kept);
    memmove(backlog->text, kept.at, backlog->length);
}

/* Drops a quarter at a time, so that a burst does not move the whole buffer for each event. */
static void backlog_append(struct backlog *backlog, struct span lines)
{
    if (span_empty(lines))
        return;
    backlog->text = xcheck(realloc(backlog->text, backlog->length + span_len(lines)));
    memcpy(backlog->text + backlog->length, lines.at, span_len(lines));
    backlog->length += span_len(lines);
    if (backlog->length > BACKLOG_MAX)
        backlog_trim(backlog, BACKLOG_MAX / 4 * 3);
}

static void backlog_move(struct backlog *to, struct backlog *from)
{
    if (from->dropped && to->length) /* these are older than the dropped ones */
        backlog_trim(to, 0);
    if (from->length)
        backlog_append(to, (struct span){from->text, from->text + from->length});
    to->dropped += from->dropped;
    free(from->text);
    *from = (struct backlog){0};
}

static char *backlog_path(const struct outbox *outbox)
{
    return xasprintf("%s/fleet.backlog", settings_text(&outbox->settings, SETTING_STATE_DIR));
}

/* Puts the events that an earlier agent saved before ours. After a power cut, the file may be
 * truncated or end in NULs. */
static void restore(struct outbox *outbox)
{
    if (outbox->was_restored)
        return;
    outbox->was_restored = true;
    AUTO_FREE char *path = backlog_path(outbox);
    struct backlog all = {0};
    outbox->is_on_disk = file_read(path, BACKLOG_MAX, &all.text, &all.length, &outbox->err) == 0;
    const char *last = all.text ? strrchr(all.text, '\n') : NULL;
    all.length = last ? (size_t)(last + 1 - all.text) : 0;
    backlog_move(&all, &outbox->unsent);
    outbox->unsent = all;
}

/* If the file cannot be written, the events are still in memory. */
static void *outbox_save(void *argument)
{
    struct outbox *outbox = argument;
    restore(outbox);
    AUTO_FREE char *path = backlog_path(outbox);
    AUTO_FREE char *temporary = xasprintf("%s.new", path);
    int fd =
        outbox->has_changed ? open(temporary, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600) : -1;
    if (fd < 0)
        return NULL;
    FILE *out = xcheck(fdopen(fd, "w"));
    bool is_whole = fwrite(outbox->unsent.text, outbox->unsent.length, 1, out) == 1;
    if (fclose(out) == 0 && is_whole && rename(temporary, path) == 0) {
        outbox->is_on_disk = true;
        outbox->has_changed = false;
    }
    return NULL;
}

/* The heartbeat is sent last, because it is the newest event. */
static void outbox_deliver(void *argument)
{
    struct outbox *outbox = argument;
    restore(outbox);
    AUTO_FREE char *heartbeat = STEAL(outbox->heartbeat);
    AUTO_FREE char *body =
        xasprintf("%.*s\n%s\n", (int)outbox->unsent.length, outbox->unsent.text ?: "", heartbeat);
    outbox->rc = fleet_ask(&outbox->settings, (struct fleet_call){"events", body, &outbox->stop},
                           NULL, &outbox->err);
    if (outbox->rc < 0) {
        outbox_save(outbox);
        return;
    }

    AUTO_FREE char *path = backlog_path(outbox);
    if (outbox->is_on_disk)
        unlink(path);
    free(STEAL(outbox->unsent.text));
    outbox->unsent.length = 0;
    outbox->is_on_disk = outbox->has_changed = false;
}

static int64_t interval_ms(const struct uploader *uploader)
{
    return settings_duration_ms(&monitor_config(uploader->monitor)->settings,
                                SETTING_FLEET_INTERVAL);
}

static void fill_outbox(struct uploader *uploader)
{
    settings_copy(&uploader->outbox.settings, &monitor_config(uploader->monitor)->settings);
    uploader->outbox.has_changed |= uploader->new_events.length > 0;
    backlog_move(&uploader->outbox.unsent, &uploader->new_events);
}

static void review(void *context)
{
    struct uploader *uploader = context;
    int64_t now_ms = loop_now_ms(uploader->loop);
    if (task_is_busy(uploader->task) ||
        !run_config_text(monitor_config(uploader->monitor), SETTING_FLEET_URL))
        return;
    int64_t due_ms =
        MAX(uploader->new_events.length ? 0 : uploader->heartbeat_due_ms, uploader->not_before_ms);
    if (now_ms < due_ms) {
        timer_set(uploader->timer, due_ms - now_ms);
        return;
    }

    json_auto_t *heartbeat = monitor_heartbeat(uploader->monitor, interval_ms(uploader));
    uploader->outbox.heartbeat = xcheck(json_dumps(heartbeat, JSON_COMPACT));
    uploader->heartbeat_due_ms = now_ms + interval_ms(uploader);
    fill_outbox(uploader);
    task_start(uploader->task, outbox_deliver, &uploader->outbox);
}

static void on_delivery(void *context, bool ended UNUSED)
{
    struct uploader *uploader = context;
    struct outbox *outbox = &uploader->outbox;
    bool failed = outbox->rc < 0;
    int64_t wait_ms =
        failed ? random_back_off_ms(uploader->failures, FIRST_RETRY_MS, interval_ms(uploader), 0)
               : PAUSE_MS;
    uploader->not_before_ms = loop_now_ms(uploader->loop) + wait_ms;
    uploader->failures = failed ? uploader->failures + 1 : 0;
    if (failed)
        uploader->heartbeat_due_ms = 0;

    struct error detail = failed ? error_printable(&outbox->err) : (struct error){"sending"};
    if (outbox->unsent.dropped)
        text_append(detail.text, sizeof detail.text, "; %zu events were dropped",
                    outbox->unsent.dropped);
    monitor_cover(uploader->monitor, SOURCE_FLEET, failed ? COVERAGE_BLIND : COVERAGE_OK,
                  detail.text);
    review(uploader);
}

struct uploader *uploader_new(const struct loop *loop, struct monitor *monitor)
{
    struct uploader *uploader = xcalloc(1, sizeof *uploader);
    *uploader = (struct uploader){loop, monitor, task_new(loop->base, on_delivery, uploader),
                                  timer_new(loop, review, uploader)};
    return uploader;
}

void uploader_send(struct uploader *uploader, const json_t *events)
{
    if (!run_config_text(monitor_config(uploader->monitor), SETTING_FLEET_URL)) {
        monitor_cover(uploader->monitor, SOURCE_FLEET, COVERAGE_UNUSED, "");
        return;
    }
    for (size_t i = 0; i < json_array_size(events); i++) {
        AUTO_FREE char *event = xcheck(json_dumps(json_array_get(events, i), JSON_COMPACT));
        AUTO_FREE char *line = xasprintf("%s\n", event);
        backlog_append(&uploader->new_events, span_of(line));
    }
    review(uploader);
}

void uploader_free(struct uploader *uploader)
{
    uploader->outbox.stop = true;
    task_free(uploader->task);
    if (uploader->new_events.length) {
        fill_outbox(uploader);
        thread_join_or_exit(thread_start(outbox_save, &uploader->outbox), EXIT_SUCCESS);
    }
    settings_clear(&uploader->outbox.settings);
    free(uploader->outbox.unsent.text);
    timer_free(uploader->timer);
    free(uploader);
}
