/* SPDX-License-Identifier: Apache-2.0 */
#include "k8s/kube_worker.h"

#include <stdlib.h>

#include "base/task.h"

struct courier {
    struct courier_role role;
    struct task *task;
    struct kube *kube;
    void (*run)(struct errand *errand);
    struct errand errand; /* empty between errands */
    atomic_bool stop;
    json_t *_Atomic news;
};

static void work(void *argument)
{
    struct courier *courier = argument;
    courier->run(&courier->errand);
}

static void errand_clear(struct errand *errand)
{
    json_decref(errand->brief);
    kube_reply_clear(&errand->reply);
}

static void hear(void *context, bool ended)
{
    struct courier *courier = context;
    json_auto_t *news = atomic_exchange(&courier->news, NULL);
    if (news)
        courier->role.news(courier->role.context, news);
    if (!ended)
        return;

    AUTO(errand_clear) struct errand errand = courier->errand;
    courier->errand = (struct errand){0};
    courier->role.done(courier->role.context, &errand);
}

struct courier *courier_new(struct event_base *base, const char *kubeconfig,
                            struct courier_role role)
{
    struct courier *courier = xcalloc(1, sizeof *courier);
    courier->role = role;
    courier->task = task_new(base, hear, courier);
    courier->kube = kube_new(kubeconfig, &courier->stop);
    return courier;
}

void courier_free(struct courier *courier)
{
    if (!courier)
        return;
    courier->stop = true;
    task_free(courier->task);
    errand_clear(&courier->errand);
    json_decref(courier->news);
    kube_free(&courier->kube);
    free(courier);
}

bool courier_is_busy(const struct courier *courier)
{
    return task_is_busy(courier->task);
}

void courier_send(struct courier *courier, void (*run)(struct errand *errand), json_t *brief)
{
    courier->run = run;
    courier->errand = (struct errand){courier, courier->kube, xcheck(brief)};
    task_start(courier->task, work, courier);
}

void errand_post(struct errand *errand, json_t *news)
{
    json_decref(atomic_exchange(&errand->courier->news, news));
    task_ring(errand->courier->task);
}

bool errand_is_abandoned(const struct errand *errand)
{
    return errand->courier->stop;
}
