/* SPDX-License-Identifier: Apache-2.0 */
/* thread: threads for work that would hold up the event loop. */
#pragma once

#include <pthread.h>

/* All signals are blocked in it. Aborts on failure, as allocation does. */
pthread_t thread_start(void *(*run)(void *), void *argument);

/* A thread cannot be stopped, so if this one does not end soon the process exits with `code`. */
void thread_join_or_exit(pthread_t thread, int code);
