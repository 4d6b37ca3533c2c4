/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/save_timer.h"

#include <errno.h>

#include "base/clock.h"
#include "base/file.h"

enum {
    /* A check holds the state for up to a minute while a driver starts. systemd waits 90 s. */
    LOCK_WAIT_MS = 75000,
    WRITE_WAIT_MS = 250,
    BEHIND_MS = 5000,
    BATCH_OBSERVATIONS = 256,
    BUSY_SAVE_MS = 1000,
    LULL_MS = 500, /* tidying waits for the disk, and news would wait behind it */
    RETRY_MS = 5000,
    QUIET_SAVE_MS = 60000, /* only timers and the place in the log have moved */
};

static void cover(const struct saver *saver, const struct job *job)
{
    if (job->rc < 0 || !saver->damage.text[0]) {
        keeper_cover_history(saver->keeper, job->rc < 0 ? &job->err : NULL, job->memory.unread);
        return;
    }
    AUTO_FREE char *detail = xasprintf("earlier, %s", saver->damage.text);
    keeper_cover(saver->keeper, SOURCE_HISTORY, COVERAGE_OK, detail);
}

static void take_loaded(struct saver *saver, struct job *job)
{
    bool first = !saver->keeper->log;
    saver->loaded = job->rc == 0 || (job->rc == -EUCLEAN && !job->memory.unread);
    keeper_restore(saver->keeper, &job->memory);
    if (first || saver->loaded)
        saver->take_up(saver->context);
}

static void on_done(void *context, struct job *job)
{
    struct saver *saver = context;
    if (job->kind == JOB_LOAD)
        take_loaded(saver, job);
    if (job->kind == JOB_QUERY)
        saver->answer(saver->context, job);
    if (job->kind == JOB_WRITE && job->rc < 0)
        keeper_give_back(saver->keeper, &job->batch);
    if (job->rc == -EUCLEAN)
        saver->damage = job->err;

    if (job->rc < 0 || job->kind == JOB_LOAD || job->kind == JOB_WRITE) {
        saver->failing = job->rc < 0;
        saver->untidy = !saver->failing;
        cover(saver, job);
    }
}

int saver_start(struct saver *saver, struct event_base *base, struct error *err)
{
    const struct site *site = saver->keeper->site;
    struct store *store = store_new(site_text(site, SETTING_STATE_DIR), true);
    if (store_lock(store, LOCK_WAIT_MS, err) == -EBUSY) {
        store_close(&store);
        return -EBUSY;
    }

    struct job load = {JOB_LOAD};
    job_carry_out(&load, store); /* which makes the folder */
    saver->outlasts_boot =
        file_outlasts_boot(site_text(site, SETTING_ROOT), site_text(site, SETTING_STATE_DIR));
    saver->scribe = scribe_new(base, store, on_done, saver);
    saver->tried_ms = clock_uptime_ms();
    on_done(saver, &load);
    memory_clear(&load.memory);
    return 0;
}

bool saver_is_safe(const struct saver *saver)
{
    return saver->loaded && !json_array_size(saver->keeper->unsaved) &&
           scribe_has_room(saver->scribe, JOB_WRITE);
}

static void start_tidy(struct saver *saver)
{
    saver->untidy = saver->unsynced = false;
    scribe_give(saver->scribe, (struct job){JOB_TIDY});
}

bool saver_sync(struct saver *saver)
{
    if (!saver_is_safe(saver) || saver->failing || !scribe_has_room(saver->scribe, JOB_TIDY))
        return false;
    if (!saver->unsynced)
        return true;
    start_tidy(saver);
    return false;
}

static void start_write(struct saver *saver)
{
    saver->unsynced |= json_array_size(saver->keeper->unsaved) > 0;
    saver->tried_ms = clock_uptime_ms();
    scribe_give(saver->scribe, (struct job){JOB_WRITE, keeper_take_batch(saver->keeper)});
}

static void write_and_wait(struct saver *saver, int64_t patience_ms)
{
    int64_t deadline_ms = clock_uptime_ms() + patience_ms;
    if (!scribe_await_room(saver->scribe, deadline_ms))
        return;
    start_write(saver);
    scribe_await_room(saver->scribe, deadline_ms);
}

static bool is_due(const struct saver *saver)
{
    int64_t since_ms = clock_uptime_ms() - saver->tried_ms;
    size_t observations = json_array_size(saver->keeper->recorder.kept);
    if (saver->failing)
        return since_ms >= RETRY_MS;
    return json_array_size(saver->keeper->unsaved) || observations >= BATCH_OBSERVATIONS ||
           since_ms >=
               (observations || saver->keeper->recorder.repeats ? BUSY_SAVE_MS : QUIET_SAVE_MS);
}

void saver_save(struct saver *saver, bool has_news)
{
    if (!saver->loaded)
        return;
    if (has_news && scribe_lag_ms(saver->scribe) < WRITE_WAIT_MS)
        write_and_wait(saver, WRITE_WAIT_MS);
    else if (is_due(saver) && scribe_has_room(saver->scribe, JOB_WRITE))
        start_write(saver);
}

void saver_tick(struct saver *saver)
{
    if (scribe_lag_ms(saver->scribe) > BEHIND_MS) {
        struct error err;
        error_write(&err, "the disk under %s does not answer",
                    site_text(saver->keeper->site, SETTING_STATE_DIR));
        saver->failing = true;
        keeper_cover_history(saver->keeper, &err, false);
    } else if (!saver->loaded) {
        if (is_due(saver) && scribe_has_room(saver->scribe, JOB_LOAD)) {
            saver->tried_ms = clock_uptime_ms();
            scribe_give(saver->scribe, (struct job){JOB_LOAD});
        }
    } else if (saver->untidy && clock_uptime_ms() - saver->tried_ms >= LULL_MS &&
               scribe_has_room(saver->scribe, JOB_WRITE) &&
               scribe_has_room(saver->scribe, JOB_TIDY)) {
        start_tidy(saver);
    }
}

void saver_stop(struct saver *saver, bool save)
{
    if (saver->loaded && save)
        write_and_wait(saver, 2 * SECOND_MS);
    scribe_free(STEAL(saver->scribe));
}
