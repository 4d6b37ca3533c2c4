/* SPDX-License-Identifier: Apache-2.0 */
/* save_timer: decides when the monitor's state goes to the history, and reports the history's
 * coverage.
 */
#pragma once

#include "agent/store_thread.h"
#include "engine/monitor.h"

/* Set the first four fields, and zero the rest. */
struct save_timer {
    struct monitor *monitor;
    void (*take_up)(void *context); /* the monitor has its memory, or must start without it */
    void (*answer)(void *context, const struct job *job); /* a query has ended */
    void *context;

    struct store_thread *store_thread;
    int64_t tried_ms;
    bool loaded;        /* until then nothing is written, and loading is tried again */
    bool outlasts_boot; /* as far as could be told at the start */
    bool untidy, failing;
    bool unsynced;       /* events have been written since the last tidying began */
    struct error damage; /* kept in view after the history works again */
};

/* Loads the history. Fails only if another process holds it. */
int save_timer_start(struct save_timer *save_timer, struct event_base *base, struct error *err);

/* Whether all that has been settled is saved. */
bool save_timer_is_safe(const struct save_timer *save_timer);

/* Whether every event would also outlast a power cut. If not, it sees to that; ask again. */
bool save_timer_sync(struct save_timer *save_timer);

/* Call it after each settling. With `has_news` it waits for the write, so that nothing is reported
 * before it is safe; but only a moment, and not for a disk that is known to be behind. */
void save_timer_save(struct save_timer *save_timer, bool has_news);

/* Call it at each tick. */
void save_timer_tick(struct save_timer *save_timer);

/* Lets go of the history, with or without a last save. */
void save_timer_stop(struct save_timer *save_timer, bool save);
