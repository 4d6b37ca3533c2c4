/* SPDX-License-Identifier: Apache-2.0 */
/* task: runs blocking work on its own thread. A task also reports its end on the event loop. */
#pragma once

#include <event2/event.h>
#include <pthread.h>
#include <stdbool.h>

/* All signals are blocked in it. Aborts on failure, as allocation does. */
pthread_t thread_start(void *(*run)(void *), void *argument);

/* A thread cannot be stopped, so if this one does not end soon the process exits with `code`. */
void thread_join_or_exit(pthread_t thread, int code);

struct task;

/* `on_update` is called on the loop's thread after task_notify(), and when the work has ended. */
struct task *task_new(struct event_base *base, void (*on_update)(void *context, bool ended),
                      void *context);

/* Waits briefly for any work, without calling `on_update`. Exits the process if the work goes
 * on. */
void task_free(struct task *task); /* accepts NULL */

bool task_is_busy(const struct task *task);

/* The task must not be busy. Only the thread may use `argument` until `on_update` reports the
 * end. */
void task_start(struct task *task, void (*work)(void *argument), void *argument);

/* Called by the work, to have `on_update` called. */
void task_notify(struct task *task);
