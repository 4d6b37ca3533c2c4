/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/save_timer.h"

#include <errno.h>
#include <stdlib.h>

#include "base/mountinfo.h"

enum {
    /* A check holds the state for up to a minute while a driver starts. systemd waits 90 s. */
    LOCK_WAIT_MS = 75000,
    WRITE_WAIT_MS = 250,
    BEHIND_MS = 5000,
    BATCH_OBSERVATIONS = 256,
    BUSY_SAVE_MS = 1000,
    TIDY_DELAY_MS = 500, /* tidying waits for the disk, and would delay the next events */
    RETRY_MS = 5000,
    QUIET_SAVE_MS = 60000, /* only timers and the position in the log have changed */
};

struct save_timer {
    const struct loop *loop;
    struct monitor *monitor;
    struct save_timer_callbacks callbacks;
    struct store_thread *thread;
    struct history_status status;
    int64_t tried_ms;
    bool untidy;
    bool unsynced;       /* events have been written since the last tidying began */
    struct error damage; /* still shown after the history works again */
};

static void cover(const struct save_timer *timer, const struct job *job)
{
    if (job->rc < 0 || !timer->damage.text[0]) {
        monitor_cover_history(timer->monitor, job->rc < 0 ? &job->err : NULL, job->memory.unread);
        return;
    }
    AUTO_FREE char *detail = xasprintf("earlier, %s", timer->damage.text);
    monitor_cover(timer->monitor, SOURCE_HISTORY, COVERAGE_OK, detail);
}

static void take_loaded(struct save_timer *timer, struct job *job)
{
    bool first = !monitor_log(timer->monitor);
    timer->status.loaded = job->rc == 0 || (job->rc == -EUCLEAN && !job->memory.unread);
    monitor_restore(timer->monitor, &job->memory);
    if (first || timer->status.loaded)
        timer->callbacks.loaded(timer->callbacks.context);
}

static void on_done(void *context, struct job *job)
{
    struct save_timer *timer = context;
    if (job->kind == JOB_LOAD)
        take_loaded(timer, job);
    if (job->kind == JOB_QUERY)
        timer->callbacks.query_done(timer->callbacks.context, job);
    if (job->kind == JOB_WRITE && job->rc < 0)
        monitor_give_back(timer->monitor, &job->batch);
    if (job->rc == -EUCLEAN)
        timer->damage = job->err;

    if (job->rc < 0 || job->kind == JOB_LOAD || job->kind == JOB_WRITE) {
        timer->status.failing = job->rc < 0;
        timer->untidy = !timer->status.failing;
        cover(timer, job);
    }
}

int save_timer_new(const struct loop *loop, struct monitor *monitor,
                   struct save_timer_callbacks callbacks, struct save_timer **out,
                   struct error *err)
{
    const struct run_config *config = monitor_config(monitor);
    struct store *store = store_new(run_config_text(config, SETTING_STATE_DIR), true);
    if (store_lock(store, loop->clock, LOCK_WAIT_MS, err) == -EBUSY) {
        store_close(&store);
        return -EBUSY;
    }

    struct save_timer *timer = *out = xcalloc(1, sizeof *timer);
    *timer = (struct save_timer){loop, monitor, callbacks};
    struct job load = {JOB_LOAD};
    job_run(&load, store); /* which makes the folder */
    timer->status.outlasts_boot = mountinfo_survives_reboot(
        run_config_text(config, SETTING_ROOT), run_config_text(config, SETTING_STATE_DIR));
    timer->thread = store_thread_new(loop, store, on_done, timer);
    timer->tried_ms = loop_now_ms(timer->loop);
    on_done(timer, &load);
    saved_state_clear(&load.memory);
    return 0;
}

struct history_status save_timer_status(const struct save_timer *timer)
{
    return timer->status;
}

bool save_timer_start_query(struct save_timer *timer, struct job query)
{
    bool has_room = store_thread_has_room(timer->thread, JOB_QUERY);
    if (has_room)
        store_thread_give(timer->thread, query);
    return has_room;
}

bool save_timer_is_safe(const struct save_timer *timer)
{
    return timer->status.loaded && !monitor_count_unsaved(timer->monitor).events &&
           store_thread_has_room(timer->thread, JOB_WRITE);
}

static void start_tidy(struct save_timer *timer)
{
    timer->untidy = timer->unsynced = false;
    store_thread_give(timer->thread, (struct job){JOB_TIDY});
}

bool save_timer_sync(struct save_timer *timer)
{
    if (!save_timer_is_safe(timer) || timer->status.failing ||
        !store_thread_has_room(timer->thread, JOB_TIDY))
        return false;
    if (!timer->unsynced)
        return true;
    start_tidy(timer);
    return false;
}

static void start_write(struct save_timer *timer)
{
    timer->unsynced |= monitor_count_unsaved(timer->monitor).events > 0;
    timer->tried_ms = loop_now_ms(timer->loop);
    store_thread_give(timer->thread, (struct job){JOB_WRITE, monitor_take_batch(timer->monitor)});
}

static void write_and_wait(struct save_timer *timer, int64_t patience_ms)
{
    if (!store_thread_await_room(timer->thread, &patience_ms))
        return;
    start_write(timer);
    store_thread_await_room(timer->thread, &patience_ms);
}

static bool is_due(const struct save_timer *timer)
{
    int64_t since_ms = loop_now_ms(timer->loop) - timer->tried_ms;
    struct unsaved_counts unsaved = monitor_count_unsaved(timer->monitor);
    if (timer->status.failing)
        return since_ms >= RETRY_MS;
    return unsaved.events || unsaved.observations >= BATCH_OBSERVATIONS ||
           since_ms >= (unsaved.observations ? BUSY_SAVE_MS : QUIET_SAVE_MS);
}

void save_timer_save(struct save_timer *timer, bool has_events)
{
    if (!timer->status.loaded)
        return;
    if (has_events && store_thread_lag_ms(timer->thread) < WRITE_WAIT_MS)
        write_and_wait(timer, WRITE_WAIT_MS);
    else if (is_due(timer) && store_thread_has_room(timer->thread, JOB_WRITE))
        start_write(timer);
}

void save_timer_tick(struct save_timer *timer)
{
    if (store_thread_lag_ms(timer->thread) > BEHIND_MS) {
        struct error err;
        error_write(&err, "the disk under %s does not answer",
                    run_config_text(monitor_config(timer->monitor), SETTING_STATE_DIR));
        timer->status.failing = true;
        monitor_cover_history(timer->monitor, &err, false);
    } else if (!timer->status.loaded) {
        if (is_due(timer) && store_thread_has_room(timer->thread, JOB_LOAD)) {
            timer->tried_ms = loop_now_ms(timer->loop);
            store_thread_give(timer->thread, (struct job){JOB_LOAD});
        }
    } else if (timer->untidy && loop_now_ms(timer->loop) - timer->tried_ms >= TIDY_DELAY_MS &&
               store_thread_has_room(timer->thread, JOB_WRITE) &&
               store_thread_has_room(timer->thread, JOB_TIDY)) {
        start_tidy(timer);
    }
}

void save_timer_free(struct save_timer *timer, bool save)
{
    if (timer->status.loaded && save)
        write_and_wait(timer, 2 * SECOND_MS);
    store_thread_free(timer->thread);
    free(timer);
}
