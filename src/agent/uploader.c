/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/uploader.h"

#include <stdlib.h>
#include <sys/param.h>

#include "agent/outbox.h"
#include "base/clock.h"
#include "base/random.h"
#include "base/task.h"
#include "base/text.h"
#include "base/thread.h"
#include "base/timer.h"
#include "engine/heartbeat.h"

enum {
    PAUSE_MS = 200, /* between two sendings, so that a storm travels in bulk */
    FIRST_RETRY_MS = 1000,
};

struct shipper {
    struct keeper *keeper;
    struct task *task;
    struct event *timer;
    struct backlog fresh; /* since the last sending began */
    struct parcel parcel; /* the thread's, while the task is busy */
    int64_t beat_due_ms, not_before_ms;
    unsigned failures;
};

static int64_t interval_ms(const struct shipper *shipper)
{
    return settings_duration_ms(&shipper->keeper->site->settings, SETTING_FLEET_INTERVAL);
}

static void pack(struct shipper *shipper)
{
    settings_copy(&shipper->parcel.settings, &shipper->keeper->site->settings);
    parcel_add(&shipper->parcel, &shipper->fresh);
}

static void review(struct shipper *shipper)
{
    int64_t now_ms = clock_uptime_ms();
    if (task_is_busy(shipper->task) || !site_text(shipper->keeper->site, SETTING_FLEET_URL))
        return;
    int64_t due_ms = MAX(shipper->fresh.length ? 0 : shipper->beat_due_ms, shipper->not_before_ms);
    if (now_ms < due_ms) {
        timer_set(shipper->timer, due_ms - now_ms);
        return;
    }

    json_auto_t *heartbeat = heartbeat_make(shipper->keeper, interval_ms(shipper));
    shipper->parcel.heartbeat = xcheck(json_dumps(heartbeat, JSON_COMPACT));
    shipper->beat_due_ms = now_ms + interval_ms(shipper);
    pack(shipper);
    task_start(shipper->task, parcel_deliver, &shipper->parcel);
}

static void on_timer(int fd UNUSED, short what UNUSED, void *shipper)
{
    review(shipper);
}

static void on_delivery(void *context, bool ended UNUSED)
{
    struct shipper *shipper = context;
    struct parcel *parcel = &shipper->parcel;
    bool failed = parcel->rc < 0;
    int64_t wait_ms =
        failed ? random_back_off_ms(shipper->failures, FIRST_RETRY_MS, interval_ms(shipper), 0)
               : PAUSE_MS;
    shipper->not_before_ms = clock_uptime_ms() + wait_ms;
    shipper->failures = failed ? shipper->failures + 1 : 0;
    if (failed)
        shipper->beat_due_ms = 0;

    struct error detail = failed ? error_printable(&parcel->err) : (struct error){"sending"};
    if (parcel->unsent.dropped)
        text_append(detail.text, sizeof detail.text, "; %zu events were dropped",
                    parcel->unsent.dropped);
    keeper_cover(shipper->keeper, SOURCE_FLEET, failed ? COVERAGE_BLIND : COVERAGE_OK, detail.text);
    review(shipper);
}

struct shipper *shipper_new(struct event_base *base, struct keeper *keeper)
{
    struct shipper *shipper = xcalloc(1, sizeof *shipper);
    shipper->keeper = keeper;
    shipper->task = task_new(base, on_delivery, shipper);
    shipper->timer = xcheck(evtimer_new(base, on_timer, shipper));
    return shipper;
}

void shipper_send(struct shipper *shipper, const json_t *news)
{
    if (!site_text(shipper->keeper->site, SETTING_FLEET_URL)) {
        keeper_cover(shipper->keeper, SOURCE_FLEET, COVERAGE_UNUSED, "");
        return;
    }
    for (size_t i = 0; i < json_array_size(news); i++) {
        AUTO_FREE char *event = xcheck(json_dumps(json_array_get(news, i), JSON_COMPACT));
        AUTO_FREE char *line = xasprintf("%s\n", event);
        backlog_append(&shipper->fresh, span_of(line));
    }
    review(shipper);
}

void shipper_free(struct shipper *shipper)
{
    shipper->parcel.stop = true;
    task_free(shipper->task);
    if (shipper->fresh.length) {
        pack(shipper);
        thread_join_or_exit(thread_start(parcel_shelve, &shipper->parcel), EXIT_SUCCESS);
    }
    parcel_clear(&shipper->parcel);
    event_free(shipper->timer);
    free(shipper);
}
