/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/store_thread.h"

#include <poll.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"

/* A desk's job belongs to the thread while it is given, and to the loop otherwise. */
enum desk_state {
    DESK_FREE,
    DESK_GIVEN,
    DESK_DONE,
};

struct desk {
    _Atomic enum desk_state state;
    struct job job;
    int64_t given_ms;
};

struct scribe {
    struct store *store;
    void (*done)(void *context, struct job *job);
    void *context;
    struct desk desks[JOB_KINDS]; /* in order of urgency */
    sem_t given;
    struct event *bell;
    int bell_fd;
    pthread_t thread;
};

void job_carry_out(struct job *job, struct store *store)
{
    if (job->kind == JOB_LOAD) {
        job->rc = memory_load(store, &job->memory, &job->err);
    } else if (job->kind == JOB_WRITE) {
        job->rc = store_write(store, &job->batch, &job->err);
    } else if (job->kind == JOB_QUERY) {
        job->rc = store_events(store, job->query, &job->events, &job->err);
    } else {
        job->rc = store_tidy(store, &job->err);
    }
}

static void *work(void *argument)
{
    struct scribe *scribe = argument;
    for (;;) {
        TEMP_FAILURE_RETRY(sem_wait(&scribe->given));
        struct desk *desk = scribe->desks;
        while (desk < scribe->desks + JOB_KINDS && desk->state != DESK_GIVEN)
            desk++;
        if (desk == scribe->desks + JOB_KINDS)
            return NULL; /* woken with nothing to do, which means stop */
        job_carry_out(&desk->job, scribe->store);
        desk->state = DESK_DONE;
        eventfd_write(scribe->bell_fd, 1);
    }
}

static void job_clear(struct job *job)
{
    store_batch_clear(&job->batch);
    json_decref(job->request);
    memory_clear(&job->memory);
    free(job->events);
}

static void collect(int fd, short what UNUSED, void *argument)
{
    struct scribe *scribe = argument;
    eventfd_read(fd, &(eventfd_t){0});

    for (struct desk *desk = scribe->desks; desk < scribe->desks + JOB_KINDS; desk++) {
        if (desk->state != DESK_DONE)
            continue;
        struct job job = desk->job;
        desk->state = DESK_FREE;
        scribe->done(scribe->context, &job);
        job_clear(&job);
    }
}

struct scribe *scribe_new(struct event_base *base, struct store *store,
                          void (*done)(void *context, struct job *job), void *context)
{
    struct scribe *scribe = xcalloc(1, sizeof *scribe);
    scribe->store = store;
    scribe->done = done;
    scribe->context = context;
    sem_init(&scribe->given, 0, 0);
    scribe->bell_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    scribe->bell = xcheck(event_new(base, scribe->bell_fd, EV_READ | EV_PERSIST, collect, scribe));

    if (event_add(scribe->bell, NULL) < 0)
        abort(); /* as for memory */
    scribe->thread = thread_start(work, scribe);
    return scribe;
}

void scribe_free(struct scribe *scribe)
{
    if (!scribe)
        return;
    sem_post(&scribe->given);
    thread_join_or_exit(scribe->thread, EXIT_FAILURE);

    for (struct desk *desk = scribe->desks; desk < scribe->desks + JOB_KINDS; desk++)
        if (desk->state != DESK_FREE)
            job_clear(&desk->job);
    event_free(scribe->bell);
    close(scribe->bell_fd);
    store_close(&scribe->store);
    free(scribe);
}

bool scribe_has_room(const struct scribe *scribe, enum job_kind kind)
{
    return scribe->desks[kind].state == DESK_FREE;
}

void scribe_give(struct scribe *scribe, struct job job)
{
    struct desk *desk = &scribe->desks[job.kind];
    desk->job = job;
    desk->given_ms = clock_uptime_ms();
    desk->state = DESK_GIVEN;
    sem_post(&scribe->given);
}

bool scribe_await_room(struct scribe *scribe, int64_t deadline_ms)
{
    for (int64_t left_ms; !scribe_has_room(scribe, JOB_WRITE);) {
        if ((left_ms = deadline_ms - clock_uptime_ms()) <= 0)
            return false;
        poll(&(struct pollfd){.fd = scribe->bell_fd, .events = POLLIN}, 1, (int)left_ms);
        collect(scribe->bell_fd, 0, scribe);
    }
    return true;
}

int64_t scribe_lag_ms(const struct scribe *scribe)
{
    int64_t lag_ms = 0;
    for (const struct desk *desk = scribe->desks; desk < scribe->desks + JOB_KINDS; desk++)
        if (desk->state == DESK_GIVEN)
            lag_ms = MAX(lag_ms, clock_uptime_ms() - desk->given_ms);
    return lag_ms;
}
