/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/store_thread.h"

#include <poll.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/task.h"

/* Only the thread may use a job that is SLOT_GIVEN. Otherwise only the loop may. */
enum slot_state {
    SLOT_FREE,
    SLOT_GIVEN,
    SLOT_DONE,
};

struct slot {
    _Atomic enum slot_state state;
    struct job job;
    int64_t given_ms;
};

struct store_thread {
    const struct loop *loop;
    struct store *store;
    void (*done)(void *context, struct job *job);
    void *context;
    struct slot slots[JOB_KINDS]; /* in order of urgency */
    sem_t given;
    struct event *done_event;
    int done_fd;
    pthread_t id;
};

void job_run(struct job *job, struct store *store)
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
        TEMP_FAILURE_RETRY(sem_wait(&thread->given));
        struct slot *slot = thread->slots;
        while (slot < thread->slots + JOB_KINDS && slot->state != SLOT_GIVEN)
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

static void collect(int fd, short what UNUSED, void *argument)
{
    struct store_thread *thread = argument;
    eventfd_read(fd, &(eventfd_t){0});

    for (struct slot *slot = thread->slots; slot < thread->slots + JOB_KINDS; slot++) {
        if (slot->state != SLOT_DONE)
            continue;
        struct job job = slot->job;
        slot->state = SLOT_FREE;
        thread->done(thread->context, &job);
        job_clear(&job);
    }
}

struct store_thread *store_thread_new(const struct loop *loop, struct store *store,
                                      void (*done)(void *context, struct job *job), void *context)
{
    struct store_thread *thread = xcalloc(1, sizeof *thread);
    thread->loop = loop;
    thread->store = store;
    thread->done = done;
    thread->context = context;
    sem_init(&thread->given, 0, 0);
    thread->done_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    thread->done_event =
        xcheck(event_new(loop->base, thread->done_fd, EV_READ | EV_PERSIST, collect, thread));

    if (event_add(thread->done_event, NULL) < 0)
        abort(); /* as when out of memory */
    thread->id = thread_start(work, thread);
    return thread;
}

void store_thread_free(struct store_thread *thread)
{
    if (!thread)
        return;
    sem_post(&thread->given);
    thread_join_or_exit(thread->id, EXIT_FAILURE);

    for (struct slot *slot = thread->slots; slot < thread->slots + JOB_KINDS; slot++)
        if (slot->state != SLOT_FREE)
            job_clear(&slot->job);
    event_free(thread->done_event);
    close(thread->done_fd);
    store_close(&thread->store);
    free(thread);
}

bool store_thread_has_room(const struct store_thread *thread, enum job_kind kind)
{
    return thread->slots[kind].state == SLOT_FREE;
}

void store_thread_give(struct store_thread *thread, struct job job)
{
    struct slot *slot = &thread->slots[job.kind];
    slot->job = job;
    slot->given_ms = loop_now_ms(thread->loop);
    slot->state = SLOT_GIVEN;
    sem_post(&thread->given);
}

bool store_thread_await_room(struct store_thread *thread, int64_t *patience_ms)
{
    int64_t deadline_ms = clock_uptime_ms() + *patience_ms;
    while (!store_thread_has_room(thread, JOB_WRITE)) {
        if (*patience_ms <= 0)
            return false;
        poll(&(struct pollfd){.fd = thread->done_fd, .events = POLLIN}, 1, (int)*patience_ms);
        collect(thread->done_fd, 0, thread);
        *patience_ms = deadline_ms - clock_uptime_ms();
    }
    return true;
}

int64_t store_thread_lag_ms(const struct store_thread *thread)
{
    int64_t lag_ms = 0;
    for (const struct slot *slot = thread->slots; slot < thread->slots + JOB_KINDS; slot++)
        if (slot->state == SLOT_GIVEN)
            lag_ms = MAX(lag_ms, loop_now_ms(thread->loop) - slot->given_ms);
    return lag_ms;
}
