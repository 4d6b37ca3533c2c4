/* SPDX-License-Identifier: Apache-2.0 */
/* mark_count: counts a pool's nodes and our marks on them, by their labels. */
#pragma once

#include "judge/budget/budget.h"
#include "k8s/kube_worker.h"

/* The courier must not be busy. `self` is left out of the marks. */
void census_send(struct courier *courier, const char *pool, const char *self,
                 struct census_order order);

/* Reads the reply to it, if that is ok. The result borrows from the errand. */
struct census census_read(const struct errand *errand);
