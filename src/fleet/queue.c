/* SPDX-License-Identifier: Apache-2.0 */
#include "fleet/queue.h"

#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"

void request_clear(struct request *request)
{
    json_decref(STEAL(request->parameters));
    free(STEAL(request->body));
    free(STEAL(request->answer));
}

void queue_put(struct queue *queue, struct request *request, size_t limit)
{
    pthread_mutex_lock(&queue->lock);
    bool has_room = !queue->closed && queue->count < limit;
    if (has_room) {
        *(queue->first ? &queue->last->next : &queue->first) = request;
        queue->last = request;
        queue->count++;
        pthread_cond_signal(&queue->changed);
    }
    pthread_mutex_unlock(&queue->lock);
    if (!has_room) {
        request->rc = error_set(&request->err, -EAGAIN, "too many requests are waiting");
        request->finish(request);
    }
}

bool queue_take(struct queue *queue, size_t bytes, int64_t deadline_ms, struct request **out)
{
    struct timespec until = {deadline_ms / SECOND_MS, deadline_ms % SECOND_MS * 1000000};
    pthread_mutex_lock(&queue->lock);
    while (!queue->first && !queue->closed &&
           pthread_cond_clockwait(&queue->changed, &queue->lock, CLOCK_MONOTONIC, &until) == 0)
        continue;

    struct request *last = *out = queue->first;
    if (last) {
        size_t taken = last->body_length;
        for (queue->count--; last->next && (taken += last->next->body_length) < bytes;) {
            last = last->next;
            queue->count--;
        }
        queue->first = STEAL(last->next);
    }
    bool keep_going = last || !queue->closed;
    pthread_mutex_unlock(&queue->lock);
    return keep_going;
}

void queue_close(struct queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->closed = true;
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
}
