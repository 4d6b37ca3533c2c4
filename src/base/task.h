/* SPDX-License-Identifier: Apache-2.0 */
/* task: work that blocks, on a thread of its own, with its end brought back to the event loop. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>

struct task;

/* `hear` is called on the loop's thread after task_notify(), and when the work has ended. */
struct task *task_new(struct event_base *base, void (*on_update)(void *context, bool ended),
                      void *context);

/* Waits a moment for any work, unheard, and ends the process if that is not enough. */
void task_free(struct task *task); /* accepts NULL */

bool task_is_busy(const struct task *task);

/* It must not be busy. Until the end is heard, `argument` is the thread's alone. */
void task_start(struct task *task, void (*work)(void *argument), void *argument);

/* From the work. */
void task_notify(struct task *task);
