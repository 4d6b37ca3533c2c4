/* SPDX-License-Identifier: Apache-2.0 */
/* save_timer: loads the history, decides when the monitor's state is written to it, and reports the
 * history's coverage. */
#pragma once

#include "agent/store_thread.h"
#include "engine/monitor.h"

struct save_timer;

struct save_timer_callbacks {
    void (*loaded)(void *context); /* the monitor has its saved state, or must start without it */
    void (*query_done)(void *context, const struct job *job);
    void *context;
};

struct history_status {
    bool loaded; /* until then nothing is written, and loading is tried again */
    bool failing;
    bool outlasts_boot; /* as far as could be seen at the start */
};

/* Loads the history, and calls `loaded` before it returns. Fails only if another process has locked
 * the history. */
int save_timer_new(const struct loop *loop, struct monitor *monitor,
                   struct save_timer_callbacks callbacks, struct save_timer **out,
                   struct error *err);

/* Closes the history, with or without a last save. */
void save_timer_free(struct save_timer *timer, bool save);

struct history_status save_timer_status(const struct save_timer *timer);

/* Whether every settled event has been written. */
bool save_timer_is_safe(const struct save_timer *timer);

/* Whether every event would also survive a power cut. If not, it starts a sync; ask again later. */
bool save_timer_sync(struct save_timer *timer);

/* Call it after each monitor_settle(). With `has_events` it waits for the write, so that nothing is
 * reported before it is saved. It waits only a moment, and not at all for a disk that is behind. */
void save_timer_save(struct save_timer *timer, bool has_events);

/* Call it at each tick. */
void save_timer_tick(struct save_timer *timer);

/* Starts a JOB_QUERY and takes over what it holds; or returns false if one is running. */
bool save_timer_start_query(struct save_timer *timer, struct job query);
