/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/uploader.h"

#include <stdlib.h>
#include <sys/param.h>

#include "agent/outbox.h"
#include "base/random.h"
#include "base/task.h"
#include "base/text.h"

enum {
    PAUSE_MS = 200, /* between two uploads, so that a burst of events goes in few requests */
    FIRST_RETRY_MS = 1000,
};

struct uploader {
    const struct loop *loop;
    struct monitor *monitor;
    struct task *task;
    struct timer *timer;
    struct backlog new_events; /* since the last upload began */
    struct outbox outbox;      /* the thread's, while the task is busy */
    int64_t heartbeat_due_ms, not_before_ms;
    unsigned failures;
};

static int64_t interval_ms(const struct uploader *uploader)
{
    return settings_duration_ms(&monitor_config(uploader->monitor)->settings,
                                SETTING_FLEET_INTERVAL);
}

static void pack(struct uploader *uploader)
{
    settings_copy(&uploader->outbox.settings, &monitor_config(uploader->monitor)->settings);
    outbox_add(&uploader->outbox, &uploader->new_events);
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
    pack(uploader);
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
    uploader->loop = loop;
    uploader->monitor = monitor;
    uploader->task = task_new(loop->base, on_delivery, uploader);
    uploader->timer = timer_new(loop, review, uploader);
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
        pack(uploader);
        thread_join_or_exit(thread_start(outbox_shelve, &uploader->outbox), EXIT_SUCCESS);
    }
    outbox_clear(&uploader->outbox);
    timer_free(uploader->timer);
    free(uploader);
}
