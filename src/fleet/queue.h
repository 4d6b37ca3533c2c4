/* SPDX-License-Identifier: Apache-2.0 */
/* queue: requests that wait for a thread with a connection to the database. */
#pragma once

#include <jansson.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct request {
    const struct route *route;
    json_t *parameters;
    char *body; /* a NUL follows it; whoever reads it may change it */
    size_t body_length;

    int rc; /* -EINVAL and -ENOENT are the sender's fault */
    struct error err;
    char *answer; /* may be NULL after an error */
    size_t answer_length;

    void (*finish)(struct request *request); /* which may free it */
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

/* Finishes it at once, with -EAGAIN, if `limit` requests are waiting or the queue is closed. */
void queue_put(struct queue *queue, struct request *request, size_t limit);

/* Takes the first request, and as a list those after it while their bodies are under `bytes` in
 * all. *out is NULL at `deadline_ms` on the uptime clock. Returns false once closed and empty. */
bool queue_take(struct queue *queue, size_t bytes, int64_t deadline_ms, struct request **out);

void queue_close(struct queue *queue);
