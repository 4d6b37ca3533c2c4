/* SPDX-License-Identifier: Apache-2.0 */
/* store_thread: loads the history, saves the monitor's state to it, and reports its coverage. The
 * disk I/O runs on a thread, so that a slow or dead disk cannot stop the judge. Call all of these
 * functions from the event loop. */
#pragma once

#include "base/loop.h"
#include "engine/monitor.h"

struct store_thread;

struct store_callbacks {
    void (*loaded)(void *context); /* the monitor has its saved state, or must start without it */
    void (*query_done)(void *context, uint64_t client, const char *events,
                       const struct error *failure); /* `failure` is NULL on success */
    void *context;
};

struct history_status {
    bool loaded; /* until then nothing is written, and loading is tried again */
    bool failing;
    bool outlasts_boot; /* checked once, at the start */
};

/* Loads the history, and calls `loaded` before it returns. Fails only if another process has locked
 * the history. */
int store_thread_new(const struct loop *loop, struct monitor *monitor,
                     struct store_callbacks callbacks, struct store_thread **out,
                     struct error *err);

/* Closes the history, with or without a last save. Exits the process if the thread is stuck. */
void store_thread_free(struct store_thread *thread, bool save);

struct history_status store_thread_status(const struct store_thread *thread);

/* Whether every settled event has been written. */
bool store_thread_has_saved_all(const struct store_thread *thread);

/* Whether every event would also survive a power cut. If not, it starts a sync; ask again later. */
bool store_thread_sync(struct store_thread *thread);

/* Call it after each monitor_settle(). With `has_events` it waits for the write, so that nothing is
 * reported before it is saved. It waits at most 250 ms, and not at all if the disk is slow. If
 * the write has not succeeded by then, it writes the unsaved copy. */
void store_thread_save(struct store_thread *thread, bool has_events);

/* Call it at each tick. */
void store_thread_tick(struct store_thread *thread);

/* Returns false if a query is running. Otherwise takes over `request`, which `query` uses. */
bool store_thread_start_query(struct store_thread *thread, struct store_query query,
                              json_t *request, uint64_t client);
