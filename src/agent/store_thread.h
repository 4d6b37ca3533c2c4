/* SPDX-License-Identifier: Apache-2.0 */
/* store_thread: does the history's disk work on a thread of its own, so that a slow or dead disk
 * cannot stop the judging. All of these are for the event loop's thread. */
#pragma once

#include <event2/event.h>

#include "engine/saved_state.h"

enum job_kind {
    JOB_LOAD,
    JOB_WRITE,
    JOB_TIDY,
    JOB_QUERY,
    JOB_KINDS,
};

struct job {
    enum job_kind kind;
    struct store_batch batch; /* to write */
    struct store_query query; /* which borrows from `request` */
    json_t *request;
    uint64_t client;

    int rc;
    struct error err;
    struct memory memory; /* that a load found */
    char *events;         /* that a query found */
};

struct scribe;

/* Does a job on the calling thread. */
void job_carry_out(struct job *job, struct store *store);

/* Takes over the store. `done` gets each job when it has ended, on the loop's thread. */
struct scribe *scribe_new(struct event_base *base, struct store *store,
                          void (*done)(void *context, struct job *job), void *context);

/* Ends the process if a job is stuck, since its thread cannot be stopped. Accepts NULL. */
void scribe_free(struct scribe *scribe);

/* There is room for one job of each kind. */
bool scribe_has_room(const struct scribe *scribe, enum job_kind kind);

/* Takes over what the job holds. */
void scribe_give(struct scribe *scribe, struct job job);

/* Waits until there is room for a write, but not past `deadline_ms` on the uptime clock. */
bool scribe_await_room(struct scribe *scribe, int64_t deadline_ms);

/* For how long the oldest job has been waiting. */
int64_t scribe_lag_ms(const struct scribe *scribe);
