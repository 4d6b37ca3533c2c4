/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/saver.h"

#include <errno.h>

#include "base/clock.h"

enum {
    WRITE_WAIT_MS = 250,
    BEHIND_MS = 5000,
    BATCH_OBSERVATIONS = 256,
    BUSY_SAVE_MS = 1000,
    LULL_MS = 500, /* tidying waits for the disk, and news would wait behind it */
    RETRY_MS = 5000,
    QUIET_SAVE_MS = 60000, /* only timers and the place in the log have moved */
};

static void cover(const struct saver *saver, const struct error *trouble)
{
    AUTO_FREE char *fine = saver->note.text[0]
                               ? xasprintf("earlier, %s", saver->note.text)
                               : xstrdup(site_text(saver->keeper->site, SETTING_STATE_DIR));
    keeper_cover(saver->keeper, SOURCE_HISTORY, trouble ? COVERAGE_BLIND : COVERAGE_OK,
                 trouble ? trouble->text : fine);
}

static void on_done(void *context, const struct job *job)
{
    struct saver *saver = context;
    if (job->kind == JOB_QUERY)
        saver->answer(saver->context, job);
    if (job->kind == JOB_WRITE && job->rc < 0)
        keeper_give_back(saver->keeper, &job->batch);
    if (job->rc == -EUCLEAN)
        saver->note = job->err;

    if (job->rc < 0 || job->kind == JOB_WRITE) {
        saver->failing = job->rc < 0;
        saver->untidy = !saver->failing;
        cover(saver, saver->failing ? &job->err : NULL);
    }
}

void saver_start(struct saver *saver, struct event_base *base, struct store *store,
                 const struct error *trouble)
{
    if (store)
        saver->scribe = scribe_new(base, store, on_done, saver);
    if (store && trouble)
        saver->note = *trouble;
    cover(saver, trouble);
}

static void start_write(struct saver *saver)
{
    saver->saved_ms = clock_uptime_ms();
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
    int64_t since_ms = clock_uptime_ms() - saver->saved_ms;
    size_t observations = json_array_size(saver->keeper->recorder.kept);
    if (saver->failing)
        return since_ms >= RETRY_MS;
    return json_array_size(saver->keeper->unsaved) || observations >= BATCH_OBSERVATIONS ||
           since_ms >=
               (observations || saver->keeper->recorder.repeats ? BUSY_SAVE_MS : QUIET_SAVE_MS);
}

void saver_save(struct saver *saver, bool has_news)
{
    if (!saver->scribe)
        return;
    if (has_news && scribe_lag_ms(saver->scribe) < WRITE_WAIT_MS)
        write_and_wait(saver, WRITE_WAIT_MS);
    else if (is_due(saver) && scribe_has_room(saver->scribe, JOB_WRITE))
        start_write(saver);
}

void saver_tick(struct saver *saver)
{
    if (!saver->scribe)
        return;
    if (scribe_lag_ms(saver->scribe) > BEHIND_MS) {
        struct error err;
        error_write(&err, "the disk under %s does not answer",
                    site_text(saver->keeper->site, SETTING_STATE_DIR));
        saver->failing = true;
        cover(saver, &err);
    } else if (saver->untidy && clock_uptime_ms() - saver->saved_ms >= LULL_MS &&
               scribe_has_room(saver->scribe, JOB_TIDY)) {
        saver->untidy = false;
        scribe_give(saver->scribe, (struct job){JOB_TIDY});
    }
}

void saver_stop(struct saver *saver, bool save)
{
    if (saver->scribe && save)
        write_and_wait(saver, 2 * SECOND_MS);
    scribe_free(STEAL(saver->scribe));
}
