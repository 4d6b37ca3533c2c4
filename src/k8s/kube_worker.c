/* SPDX-License-Identifier: Apache-2.0 */
#include "k8s/kube_worker.h"

#include <stdlib.h>

#include "base/task.h"

struct kube_worker {
    struct kube_worker_callbacks callbacks;
    struct task *task;
    struct kube *kube;
    void (*run)(struct kube_request *request);
    struct kube_request request; /* empty while idle */
    atomic_bool stop;
    json_t *_Atomic update;
};

static void work(void *argument)
{
    struct kube_worker *worker = argument;
    worker->run(&worker->request);
}

static void kube_request_clear(struct kube_request *request)
{
    json_decref(request->input);
    kube_reply_clear(&request->reply);
}

static void on_task_event(void *context, bool ended)
{
    struct kube_worker *worker = context;
    json_auto_t *update = atomic_exchange(&worker->update, NULL);
    if (update)
        worker->callbacks.update(worker->callbacks.context, update);
    if (!ended)
        return;

    AUTO(kube_request_clear) struct kube_request request = worker->request;
    worker->request = (struct kube_request){0};
    worker->callbacks.done(worker->callbacks.context, &request);
}

struct kube_worker *kube_worker_new(struct event_base *base, const char *kubeconfig,
                                    struct kube_worker_callbacks callbacks)
{
    struct kube_worker *worker = xcalloc(1, sizeof *worker);
    worker->callbacks = callbacks;
    worker->task = task_new(base, on_task_event, worker);
    worker->kube = kube_new(kubeconfig, &worker->stop);
    return worker;
}

void kube_worker_free(struct kube_worker *worker)
{
    if (!worker)
        return;
    worker->stop = true;
    task_free(worker->task);
    kube_request_clear(&worker->request);
    json_decref(worker->update);
    kube_free(&worker->kube);
    free(worker);
}

bool kube_worker_is_busy(const struct kube_worker *worker)
{
    return task_is_busy(worker->task);
}

void kube_worker_send(struct kube_worker *worker, void (*run)(struct kube_request *request),
                      json_t *input)
{
    worker->run = run;
    worker->request = (struct kube_request){worker, worker->kube, xcheck(input)};
    task_start(worker->task, work, worker);
}

void kube_request_notify(struct kube_request *request, json_t *update)
{
    json_decref(atomic_exchange(&request->worker->update, update));
    task_notify(request->worker->task);
}

bool kube_request_is_cancelled(const struct kube_request *request)
{
    return request->worker->stop;
}
