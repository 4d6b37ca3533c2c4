/* SPDX-License-Identifier: Apache-2.0 */
/* queue: passes requests to the threads that have a database connection. */
#pragma once

#include <jansson.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct request {
    const struct route *route;
    json_t *parameters;
    char *body; /* ends with a NUL; the handler may modify it */
    size_t body_length;

    int rc; /* -EINVAL and -ENOENT are client errors */
    struct error err;
    char *answer; /* may be NULL after an error */
    size_t answer_length;

    void (*finish)(struct request *request); /* may free the request */
    void *context;
    struct request *next;
};

void request_clear(struct request *request);

struct queue {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct request *first, *last;
    size_t count;
    bool closed;
};

#define QUEUE_EMPTY ((struct queue){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER})

/* Finishes the request at once, with -EAGAIN, if `limit` are waiting or the queue is closed. */
void queue_put(struct queue *queue, struct request *request, size_t limit);

/* Takes a list: the first request, and more while all their bodies total less than `bytes`. Sets
 * *out to NULL at `deadline_ms` (uptime clock). Returns false when closed and empty. */
bool queue_take(struct queue *queue, size_t bytes, int64_t deadline_ms, struct request **out);

void queue_close(struct queue *queue);
