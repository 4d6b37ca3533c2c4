/* SPDX-License-Identifier: Apache-2.0 */
#include "base/task.h"

#include <assert.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/mem.h"

enum {
    JOIN_TIMEOUT_MS = 3000,
    JOIN_POLL_US = 1000,
};

struct task {
    void (*on_update)(void *context, bool ended);
    void *context;
    struct event *wakeup;
    int wakeup_fd;

    void (*work)(void *argument); /* NULL while idle */
    void *argument;
    pthread_t thread;
    atomic_bool ended;
};

pthread_t thread_start(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&thread, NULL, run, argument) != 0)
        abort();
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return thread;
}

/* pthread_timedjoin_np() uses the wall clock, and a monotonic join needs glibc 2.31. */
void thread_join_or_exit(pthread_t thread, int code)
{
    int64_t deadline_ms = clock_uptime_ms() + JOIN_TIMEOUT_MS;
    while (pthread_tryjoin_np(thread, NULL) != 0) {
        if (clock_uptime_ms() >= deadline_ms)
            _exit(code);
        usleep(JOIN_POLL_US);
    }
}

void task_notify(struct task *task)
{
    eventfd_write(task->wakeup_fd, 1);
}

static void *run(void *argument)
{
    struct task *task = argument;
    task->work(task->argument);
    task->ended = true;
    task_notify(task);
    return NULL;
}

static void on_wakeup(int fd, short what UNUSED, void *argument)
{
    struct task *task = argument;
    eventfd_read(fd, &(eventfd_t){0});
    bool ended = atomic_exchange(&task->ended, false);
    if (ended) {
        pthread_join(task->thread, NULL);
        task->work = NULL;
    }
    task->on_update(task->context, ended);
}

struct task *task_new(struct event_base *base, void (*on_update)(void *context, bool ended),
                      void *context)
{
    struct task *task = xcalloc(1, sizeof *task);
    task->on_update = on_update;
    task->context = context;
    task->wakeup_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    task->wakeup = xcheck(event_new(base, task->wakeup_fd, EV_READ | EV_PERSIST, on_wakeup, task));
    if (event_add(task->wakeup, NULL) < 0)
        abort(); /* as when memory runs out */
    return task;
}

void task_free(struct task *task)
{
    if (!task)
        return;
    if (task->work)
        thread_join_or_exit(task->thread, EXIT_SUCCESS);
    event_free(task->wakeup);
    close(task->wakeup_fd);
    free(task);
}

bool task_is_busy(const struct task *task)
{
    return task->work != NULL;
}

void task_start(struct task *task, void (*work)(void *argument), void *argument)
{
    assert(!task->work);
    task->work = work;
    task->argument = argument;
    task->thread = thread_start(run, task);
}
