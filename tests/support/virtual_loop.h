/* SPDX-License-Identifier: Apache-2.0 */
/* virtual_loop: an event loop whose clock moves only when the test advances it. Threads and child
 * processes are real. The clock waits for them, so they take no virtual time. */
#pragma once

#include "unit.h"

#include <glob.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/loop.h"

/* The functions of a struct clock take no argument, so there is one virtual time. */
static struct {
    int64_t now_ms;
    struct virtual_timeout {
        struct event *event; /* may have been freed since */
        int64_t due_ms;
    } timeouts[64];
    size_t timeout_count;
} virtual_time;

static inline int64_t virtual_uptime_ms(void)
{
    return DAY_MS + virtual_time.now_ms;
}

static inline int64_t virtual_wall_ms(void)
{
    return 20000 * DAY_MS + virtual_time.now_ms;
}

static inline struct virtual_timeout *virtual_timeout_of(const struct event *event)
{
    for (size_t i = 0; i < virtual_time.timeout_count; i++)
        if (virtual_time.timeouts[i].event == event)
            return &virtual_time.timeouts[i];
    return NULL;
}

/* libevent gets a timeout that never comes, so that it still knows which events are pending. */
static inline void virtual_set_timeout(struct event *event, int64_t in_ms)
{
    struct virtual_timeout *timeout = virtual_timeout_of(event);
    if (!timeout) {
        assert_true(virtual_time.timeout_count < ARRAY_LEN(virtual_time.timeouts));
        timeout = &virtual_time.timeouts[virtual_time.timeout_count++];
    }
    *timeout = (struct virtual_timeout){event, virtual_time.now_ms + (in_ms > 0 ? in_ms : 0)};
    timeout_set(event, DAY_MS);
}

/* Release it with loop_clear(). */
static inline struct loop virtual_loop_make(void)
{
    static const struct clock clock = {virtual_wall_ms, virtual_uptime_ms, virtual_uptime_ms};
    virtual_time.now_ms = 0;
    virtual_time.timeout_count = 0;
    return (struct loop){xcheck(event_base_new()), &clock, virtual_set_timeout};
}

/* Returns the text of each file that matches, joined. The caller owns it. */
static inline char *read_matching(const char *pattern)
{
    char *joined = xstrdup("");
    glob_t found = {0};
    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        AUTO_FREE char *before = joined, *text = NULL;
        struct error gone;
        size_t length;
        file_read(found.gl_pathv[i], 1 << 20, &text, &length, &gone);
        joined = xasprintf("%s%s", before, text ? text : "");
    }
    globfree(&found);
    return joined;
}

/* The process ids, each followed by a space. The caller owns the text. */
static inline char *list_children(void)
{
    return read_matching("/proc/self/task/*/children");
}

/* Whether this process has no other thread, and all its children sleep. A child's threads can wake
 * each other while we read them, so their counts of context switches must also stay the same. */
static inline bool others_are_idle(void)
{
    AUTO_FREE char *own = read_matching("/proc/self/status"), *children = list_children();
    bool idle = strstr(own, "\nThreads:\t1\n") != NULL;
    for (char *next = children, *pid; idle && *(pid = strsep(&next, " "));) {
        AUTO_FREE char *pattern = xasprintf("/proc/%s/task/*/status", pid);
        AUTO_FREE char *first = read_matching(pattern), *second = read_matching(pattern);
        idle = !strstr(first, "State:\tR") && !strstr(first, "State:\tD") && !strcmp(first, second);
    }
    return idle;
}

static inline int find_earliest(const struct event_base *base UNUSED, const struct event *event,
                                void *argument)
{
    struct virtual_timeout **earliest = argument, *timeout = virtual_timeout_of(event);
    if (timeout && event_pending(event, EV_TIMEOUT, NULL) &&
        (!*earliest || timeout->due_ms < (*earliest)->due_ms))
        *earliest = timeout;
    return 0;
}

/* Handles input until threads and children have nothing more to say. The loop's descriptor is not
 * visible, so it has to run once more than there is input. */
static inline void virtual_loop_finish_io(const struct loop *loop)
{
    int64_t deadline_ms = clock_uptime_ms() + MINUTE_MS;
    for (int quiet_runs = 0; quiet_runs < 3; event_base_loop(loop->base, EVLOOP_NONBLOCK)) {
        quiet_runs = others_are_idle() ? quiet_runs + 1 : 0;
        if (!quiet_runs)
            usleep(200);
        assert_true(clock_uptime_ms() < deadline_ms);
    }
}

/* Moves the clock by `ms`, and runs each timer at its time. */
static inline void virtual_loop_advance(const struct loop *loop, int64_t ms)
{
    int64_t end_ms = virtual_time.now_ms + ms;
    for (;;) {
        struct virtual_timeout *next = NULL;
        virtual_loop_finish_io(loop);
        event_base_foreach_event(loop->base, find_earliest, &next);
        if (!next || next->due_ms > end_ms)
            break;
        virtual_time.now_ms = next->due_ms;
        event_del(next->event);
        event_active(next->event, EV_TIMEOUT, 1);
        event_base_loop(loop->base, EVLOOP_NONBLOCK);
    }
    virtual_time.now_ms = end_ms;
}
