/* SPDX-License-Identifier: Apache-2.0 */
/* allocatable: the GPUs that the kubelet has to offer. With the proxy it sets their health; with or
 * without, it checks the Node's allocatable against our own count. */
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
    void (*changed)(void *context);
    void *context;

    gpu_set out, known_fit; /* during a review */
    struct withdrawal withdrawals[GPUS_MAX];
    size_t withdrawal_count;
    bool has_unknown_devices; /* devices of which we do not know the GPU */

    const struct rule *mismatch; /* for which an Event has been posted; or NULL */
};

void allocatable_start(struct allocatable *allocatable, const struct loop *loop,
                       struct monitor *monitor, struct action_log *action_log,
                       void (*changed)(void *context), void *context);
void allocatable_stop(struct allocatable *allocatable);

/* With `new_state`, what that has withdrawn already is not told again. */
void allocatable_configure(struct allocatable *allocatable, bool new_state);

/* Which faults the settings let us deal with by withdrawing GPUs alone. `node` may be NULL. */
struct isolatable allocatable_isolatable(const struct allocatable *allocatable, const json_t *node);

enum plugin_marks allocatable_plugin_marks(const struct allocatable *allocatable,
                                           const struct removal *removal);

/* Returns whether the GPUs should be probed again, to find whose some new devices are. */
bool allocatable_review(struct allocatable *allocatable, const struct removal *removal,
                        const json_t *node);

size_t allocatable_count_withdrawn(const struct allocatable *allocatable);
