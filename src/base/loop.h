/* SPDX-License-Identifier: Apache-2.0 */
/* loop: the event loop, with its clock and timers. The agent's parts get the time and set their
 * timers only through it, so that a test can supply a clock that it advances by hand. */
#pragma once

#include <event2/event.h>

#include "base/clock.h"

struct loop {
    struct event_base *base;
    const struct clock *clock;
    void (*set_timeout)(struct event *event, int64_t in_ms);
};

/* A loop in real time. Release it with loop_clear(). */
struct loop loop_make(void);
void loop_clear(struct loop *loop);

/* The uptime, for deadlines. */
static inline int64_t loop_now_ms(const struct loop *loop)
{
    return loop->clock->uptime_ms();
}

/* Adds the event with a timeout in real time, or moves its timeout. */
void timeout_set(struct event *event, int64_t in_ms);

struct timer;

struct timer *timer_new(const struct loop *loop, void (*expired)(void *context), void *context);
void timer_free(struct timer *timer);

/* Sets or moves the timer, which then expires once. With no time left, it expires in the loop's
 * next iteration. */
void timer_set(struct timer *timer, int64_t in_ms);
bool timer_is_set(const struct timer *timer);
