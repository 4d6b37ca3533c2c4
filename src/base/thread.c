/* SPDX-License-Identifier: Apache-2.0 */
#include "base/thread.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"

enum {
    JOIN_TIMEOUT_MS = 3000,
    JOIN_POLL_US = 1000,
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
