/* SPDX-License-Identifier: Apache-2.0 */
/* allocatable: the GPUs that the kubelet offers to pods. It reports the Node's count of them to the
 * judge. With the proxy, it also sets their health. */
#pragma once

#include "k8s/action_log.h"
#include "k8s/device_plugin/proxy.h"

struct withdrawal {
    struct pci_address pci;
    struct fault_key cause;
};

struct allocatable {
    struct monitor *monitor;
    struct action_log *action_log;
    struct proxy *proxy; /* may be NULL */

    gpu_set out, known_fit; /* set at each review */
    struct withdrawal withdrawals[GPUS_MAX];
    size_t withdrawal_count;
    bool has_unknown_devices; /* which match no known GPU */

    const struct rule *mismatch; /* the rule whose Event was posted, or NULL */
};

void allocatable_start(struct allocatable *allocatable, const struct loop *loop,
                       struct monitor *monitor, struct action_log *action_log,
                       struct timer *review);
void allocatable_stop(struct allocatable *allocatable);

/* If `new_state` is set, no event is recorded for the GPUs that the state already has withdrawn. */
void allocatable_configure(struct allocatable *allocatable, bool new_state);

/* Returns the GPUs that can be withdrawn without taking the whole node out. `node` may be NULL. */
struct isolatable allocatable_isolatable(const struct allocatable *allocatable, const json_t *node);

enum plugin_marks allocatable_plugin_marks(const struct allocatable *allocatable,
                                           const struct removal *removal);

/* Returns whether the GPUs should be read again, to match new devices to them. */
bool allocatable_review(struct allocatable *allocatable, const struct removal *removal,
                        const json_t *node);

size_t allocatable_count_withdrawn(const struct allocatable *allocatable);
