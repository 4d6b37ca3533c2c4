/* SPDX-License-Identifier: Apache-2.0 */
#include "base/loop.h"

#include <stdlib.h>

#include "base/mem.h"

struct timer {
    const struct loop *loop;
    void (*expired)(void *context);
    void *context;
    struct event *event;
};

void timeout_set(struct event *event, int64_t in_ms)
{
    in_ms = in_ms > 0 ? in_ms : 0;
    event_add(event, &(struct timeval){in_ms / SECOND_MS, in_ms % SECOND_MS * 1000});
}

/* A timer must not expire early by our clock. Without these flags libevent reads a coarse clock,
 * and counts from when the loop last woke. */
struct loop loop_make(void)
{
    struct event_config *config = xcheck(event_config_new());
    event_config_set_flag(config, EVENT_BASE_FLAG_PRECISE_TIMER | EVENT_BASE_FLAG_NO_CACHE_TIME);
    struct loop loop = {xcheck(event_base_new_with_config(config)), &system_clock, timeout_set};
    event_config_free(config);
    return loop;
}

void loop_clear(struct loop *loop)
{
    event_base_free(loop->base);
}

static void on_timeout(int fd UNUSED, short what UNUSED, void *argument)
{
    const struct timer *timer = argument;
    timer->expired(timer->context);
}

struct timer *timer_new(const struct loop *loop, void (*expired)(void *context), void *context)
{
    struct timer *timer = xcalloc(1, sizeof *timer);
    *timer =
        (struct timer){loop, expired, context, xcheck(evtimer_new(loop->base, on_timeout, timer))};
    return timer;
}

void timer_free(struct timer *timer)
{
    event_free(timer->event);
    free(timer);
}

void timer_set(struct timer *timer, int64_t in_ms)
{
    timer->loop->set_timeout(timer->event, in_ms);
}

bool timer_is_set(const struct timer *timer)
{
    return evtimer_pending(timer->event, NULL);
}
