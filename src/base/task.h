/* SPDX-License-Identifier: Apache-2.0 */
/* task: runs blocking work on its own thread, and reports its end on the event loop. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>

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
