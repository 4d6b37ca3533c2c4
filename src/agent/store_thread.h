/* SPDX-License-Identifier: Apache-2.0 */
/* store_thread: does the history's disk work on a thread of its own, so that a slow or dead disk
 * cannot stop the judging. All of these are for the event loop's thread. */
#pragma once

#include "base/loop.h"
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
    struct saved_state memory; /* that a load found */
    char *events;              /* that a query found */
};

struct store_thread;

/* Does a job on the calling thread. */
void job_run(struct job *job, struct store *store);

/* Takes over the store. `done` gets each job when it has ended, on the loop's thread. */
struct store_thread *store_thread_new(const struct loop *loop, struct store *store,
                                      void (*done)(void *context, struct job *job), void *context);

/* Ends the process if a job is stuck, since its thread cannot be stopped. Accepts NULL. */
void store_thread_free(struct store_thread *thread);

/* There is room for one job of each kind. */
bool store_thread_has_room(const struct store_thread *thread, enum job_kind kind);

/* Takes over what the job holds. */
void store_thread_give(struct store_thread *thread, struct job job);

/* Blocks until there is room for a write, for at most *patience_ms of real time. Subtracts the time
 * that it waited. */
bool store_thread_await_room(struct store_thread *thread, int64_t *patience_ms);

/* For how long the oldest job has been waiting. */
int64_t store_thread_lag_ms(const struct store_thread *thread);
