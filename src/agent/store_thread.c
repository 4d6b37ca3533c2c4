/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/store_thread.h"

#include <errno.h>
#include <poll.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/mountinfo.h"
#include "base/task.h"
#include "engine/logger.h"
#include "engine/saved_state.h"
#include "store/unsaved_copy.h"

enum {
    /* A check locks the state for up to a minute while a driver starts. systemd waits 90 s. */
    LOCK_WAIT_MS = 75000,
    WRITE_WAIT_MS = 250,
    DISK_TIMEOUT_MS = 5000,
    BATCH_OBSERVATIONS = 256,
    BUSY_SAVE_MS = 1000,
    FLUSH_DELAY_MS = 500, /* a flush waits for the disk, and would delay the next events */
    RETRY_MS = 5000,
    IDLE_SAVE_MS = 60000, /* only timers and the position in the log have changed */
};

enum job_kind {
    JOB_LOAD,
    JOB_WRITE,
    JOB_FLUSH,
    JOB_QUERY,
    JOB_KINDS,
};

struct job {
    enum job_kind kind;
    struct store_batch batch; /* to write */
    struct store_query query; /* which borrows from `request` */
    json_t *request;
    uint64_t client;

    int rc;
    struct error err;
    struct saved_state memory; /* the result of a load */
    char *events;              /* the result of a query */
};

/* Only the thread may use a job that is SLOT_QUEUED. Otherwise only the loop may. */
enum slot_state {
    SLOT_FREE,
    SLOT_QUEUED,
    SLOT_DONE,
};

struct slot {
    _Atomic enum slot_state state;
    struct job job;
    int64_t queued_ms;
};

/* Of the unsaved copy. */
enum copy_state {
    COPY_NONE,
    COPY_NEEDED,
    COPY_BEING_SAVED, /* the running write has all that it has */
};

struct store_thread {
    const struct loop *loop;
    struct monitor *monitor;
    struct store_callbacks callbacks;
    struct history_status status;
    int64_t tried_ms;
    bool needs_flush;
    bool unsynced;       /* events have been written since the last flush began */
    struct error damage; /* still shown after the history works again */
    enum copy_state copy;
    bool copy_failed;

    struct store *store;
    struct slot slots[JOB_KINDS]; /* one for each kind of job, in order of urgency */
    sem_t queued;
    struct event *done_event;
    int done_fd;
    pthread_t id;
};

static void job_run(struct job *job, struct store *store)
{
    if (job->kind == JOB_LOAD) {
        job->rc = saved_state_load(store, &job->memory, &job->err);
    } else if (job->kind == JOB_WRITE) {
        job->rc = store_write(store, &job->batch, &job->err);
    } else if (job->kind == JOB_QUERY) {
        job->rc = store_events(store, job->query, &job->events, &job->err);
    } else {
        job->rc = store_flush(store, &job->err);
    }
}

static void *work(void *argument)
{
    struct store_thread *thread = argument;
    for (;;) {
        TEMP_FAILURE_RETRY(sem_wait(&thread->queued));
        struct slot *slot = thread->slots;
        while (slot < thread->slots + JOB_KINDS && slot->state != SLOT_QUEUED)
            slot++;
        if (slot == thread->slots + JOB_KINDS)
            return NULL; /* woken with nothing to do, which means stop */
        job_run(&slot->job, thread->store);
        slot->state = SLOT_DONE;
        eventfd_write(thread->done_fd, 1);
    }
}

static void job_clear(struct job *job)
{
    store_batch_clear(&job->batch);
    json_decref(job->request);
    saved_state_clear(&job->memory);
    free(job->events);
}

static void report_coverage(const struct store_thread *thread, const struct job *job)
{
    if (job->rc < 0 || !thread->damage.text[0]) {
        monitor_cover_history(thread->monitor, job->rc < 0 ? &job->err : NULL, job->memory.unread);
        return;
    }
    AUTO_FREE char *detail = xasprintf("earlier, %s", thread->damage.text);
    monitor_cover(thread->monitor, SOURCE_HISTORY, COVERAGE_OK, detail);
}

static void restore_loaded(struct store_thread *thread, struct job *job)
{
    bool first = !monitor_log(thread->monitor);
    thread->status.loaded = job->rc == 0 || (job->rc == -EUCLEAN && !job->memory.unread);
    if (!first && !thread->status.loaded)
        return;
    saved_state_add_unsaved(&job->memory, monitor_config(thread->monitor));
    monitor_restore(thread->monitor, &job->memory);
    thread->callbacks.loaded(thread->callbacks.context);
}

static void on_done(struct store_thread *thread, struct job *job)
{
    if (job->kind == JOB_LOAD)
        restore_loaded(thread, job);
    if (job->kind == JOB_QUERY)
        thread->callbacks.query_done(thread->callbacks.context, job->client, job->events,
                                     job->rc < 0 ? &job->err : NULL);
    if (job->kind == JOB_WRITE && job->rc < 0)
        monitor_give_back(thread->monitor, &job->batch);
    if (job->kind == JOB_WRITE && job->rc == 0 && thread->copy == COPY_BEING_SAVED) {
        unsaved_copy_remove(monitor_config(thread->monitor));
        thread->copy = COPY_NONE;
    }
    if (job->rc == -EUCLEAN)
        thread->damage = job->err;

    if (job->rc < 0 || job->kind == JOB_LOAD || job->kind == JOB_WRITE) {
        thread->status.failing = job->rc < 0;
        thread->needs_flush = !thread->status.failing;
        report_coverage(thread, job);
    }
}

static void collect(int fd, short what UNUSED, void *argument)
{
    struct store_thread *thread = argument;
    eventfd_read(fd, &(eventfd_t){0});

    for (struct slot *slot = thread->slots; slot < thread->slots + JOB_KINDS; slot++) {
        if (slot->state != SLOT_DONE)
            continue;
        struct job job = slot->job;
        slot->state = SLOT_FREE;
        on_done(thread, &job);
        job_clear(&job);
    }
}

static bool is_slot_free(const struct store_thread *thread, enum job_kind kind)
{
    return thread->slots[kind].state == SLOT_FREE;
}

static void queue_job(struct store_thread *thread, struct job job)
{
    struct slot *slot = &thread->slots[job.kind];
    slot->job = job;
    slot->queued_ms = loop_now_ms(thread->loop);
    slot->state = SLOT_QUEUED;
    sem_post(&thread->queued);
}

/* How long the oldest job has been waiting. */
static int64_t max_lag_ms(const struct store_thread *thread)
{
    int64_t lag_ms = 0;
    for (const struct slot *slot = thread->slots; slot < thread->slots + JOB_KINDS; slot++)
        if (slot->state == SLOT_QUEUED)
            lag_ms = MAX(lag_ms, loop_now_ms(thread->loop) - slot->queued_ms);
    return lag_ms;
}

struct history_status store_thread_status(const struct store_thread *thread)
{
    return thread->status;
}

bool store_thread_has_saved_all(const struct store_thread *thread)
{
    return thread->status.loaded && !monitor_count_unsaved(thread->monitor).events &&
           is_slot_free(thread, JOB_WRITE);
}

static void start_flush(struct store_thread *thread)
{
    thread->needs_flush = thread->unsynced = false;
    queue_job(thread, (struct job){JOB_FLUSH});
}

bool store_thread_sync(struct store_thread *thread)
{
    if (!store_thread_has_saved_all(thread) || thread->status.failing ||
        !is_slot_free(thread, JOB_FLUSH))
        return false;
    if (!thread->unsynced)
        return true;
    start_flush(thread);
    return false;
}

static void start_write(struct store_thread *thread)
{
    thread->unsynced |= monitor_count_unsaved(thread->monitor).events > 0;
    thread->tried_ms = loop_now_ms(thread->loop);
    if (thread->copy == COPY_NEEDED)
        thread->copy = COPY_BEING_SAVED;
    queue_job(thread, (struct job){JOB_WRITE, monitor_take_batch(thread->monitor)});
}

/* Blocks until no write is running, or until the deadline in real time. */
static bool await_write(struct store_thread *thread, int64_t deadline_ms)
{
    while (!is_slot_free(thread, JOB_WRITE)) {
        int64_t left_ms = deadline_ms - clock_uptime_ms();
        if (left_ms <= 0)
            return false;
        poll(&(struct pollfd){.fd = thread->done_fd, .events = POLLIN}, 1, (int)left_ms);
        collect(thread->done_fd, 0, thread);
    }
    return true;
}

static void write_and_wait(struct store_thread *thread, int64_t timeout_ms)
{
    int64_t deadline_ms = clock_uptime_ms() + timeout_ms;
    if (!await_write(thread, deadline_ms))
        return;
    start_write(thread);
    await_write(thread, deadline_ms);
}

static bool is_due(const struct store_thread *thread)
{
    int64_t since_ms = loop_now_ms(thread->loop) - thread->tried_ms;
    struct unsaved_counts unsaved = monitor_count_unsaved(thread->monitor);
    if (thread->status.failing)
        return since_ms >= RETRY_MS;
    return unsaved.events || thread->copy == COPY_NEEDED ||
           unsaved.observations >= BATCH_OBSERVATIONS ||
           since_ms >= (unsaved.observations ? BUSY_SAVE_MS : IDLE_SAVE_MS);
}

/* This runs on the loop, so that it ends before any actor sees the state. */
static void copy_unsaved(struct store_thread *thread)
{
    struct error err;
    json_t *being_written =
        is_slot_free(thread, JOB_WRITE) ? NULL : thread->slots[JOB_WRITE].job.batch.events;
    bool failed = monitor_copy_unsaved(thread->monitor, being_written, &err) < 0;
    if (failed && !thread->copy_failed)
        log_message("WARNING", "%s; a restart could undo the latest changes", err.text);
    thread->copy_failed = failed;
    thread->copy = COPY_NEEDED;
}

void store_thread_save(struct store_thread *thread, bool has_events)
{
    bool loaded = thread->status.loaded;
    if (loaded && has_events && max_lag_ms(thread) < WRITE_WAIT_MS)
        write_and_wait(thread, WRITE_WAIT_MS);
    else if (loaded && is_due(thread) && is_slot_free(thread, JOB_WRITE))
        start_write(thread);
    if (has_events && !store_thread_has_saved_all(thread))
        copy_unsaved(thread);
}

void store_thread_tick(struct store_thread *thread)
{
    if (max_lag_ms(thread) > DISK_TIMEOUT_MS) {
        struct error err;
        error_write(&err, "the disk under %s does not answer",
                    run_config_text(monitor_config(thread->monitor), SETTING_STATE_DIR));
        thread->status.failing = true;
        monitor_cover_history(thread->monitor, &err, false);
    } else if (!thread->status.loaded) {
        if (is_due(thread) && is_slot_free(thread, JOB_LOAD)) {
            thread->tried_ms = loop_now_ms(thread->loop);
            queue_job(thread, (struct job){JOB_LOAD});
        }
    } else if (thread->needs_flush &&
               loop_now_ms(thread->loop) - thread->tried_ms >= FLUSH_DELAY_MS &&
               is_slot_free(thread, JOB_WRITE) && is_slot_free(thread, JOB_FLUSH)) {
        start_flush(thread);
    }
}

bool store_thread_start_query(struct store_thread *thread, struct store_query query,
                              json_t *request, uint64_t client)
{
    if (!is_slot_free(thread, JOB_QUERY))
        return false;
    queue_job(thread,
              (struct job){JOB_QUERY, .query = query, .request = request, .client = client});
    return true;
}

int store_thread_new(const struct loop *loop, struct monitor *monitor,
                     struct store_callbacks callbacks, struct store_thread **out, struct error *err)
{
    const char *root = run_config_text(monitor_config(monitor), SETTING_ROOT);
    const char *folder = run_config_text(monitor_config(monitor), SETTING_STATE_DIR);
    struct store *store = store_new(folder, true);
    if (store_lock(store, loop->clock, LOCK_WAIT_MS, err) == -EBUSY) {
        store_close(&store);
        return -EBUSY;
    }

    struct store_thread *thread = *out = xcalloc(1, sizeof *thread);
    *thread = (struct store_thread){loop, monitor, callbacks, .copy = COPY_NEEDED, .store = store};
    struct job load = {JOB_LOAD};
    job_run(&load, store); /* this creates the folder */
    thread->status.outlasts_boot = mountinfo_survives_reboot(root, folder);

    sem_init(&thread->queued, 0, 0);
    thread->done_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    thread->done_event =
        xcheck(event_new(loop->base, thread->done_fd, EV_READ | EV_PERSIST, collect, thread));
    if (event_add(thread->done_event, NULL) < 0)
        abort(); /* as when out of memory */
    thread->id = thread_start(work, thread);

    thread->tried_ms = loop_now_ms(loop);
    on_done(thread, &load);
    job_clear(&load);
    return 0;
}

void store_thread_free(struct store_thread *thread, bool save)
{
    if (thread->status.loaded && save)
        write_and_wait(thread, 2 * SECOND_MS);
    sem_post(&thread->queued);
    thread_join_or_exit(thread->id, EXIT_FAILURE);

    for (struct slot *slot = thread->slots; slot < thread->slots + JOB_KINDS; slot++)
        if (slot->state != SLOT_FREE)
            job_clear(&slot->job);
    event_free(thread->done_event);
    close(thread->done_fd);
    store_close(&thread->store);
    free(thread);
}
