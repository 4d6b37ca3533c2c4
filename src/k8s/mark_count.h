/* SPDX-License-Identifier: Apache-2.0 */
/* mark_count: counts a pool's nodes and our marks on them, by their labels. */
#pragma once

#include "judge/budget/budget.h"
#include "k8s/kube_worker.h"

/* The worker must not be busy. `self` is left out of the marks. */
void mark_count_send(struct kube_worker *worker, const char *pool, const char *self,
                     struct mark_count_query query);

/* Reads the reply to it, if that is ok. The result borrows from the request. */
struct mark_count mark_count_read(const struct kube_request *request);
