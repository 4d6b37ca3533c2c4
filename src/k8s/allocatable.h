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

    gpu_set out, known_fit; /* during a review */
    struct withdrawal withdrawals[GPUS_MAX];
    size_t withdrawal_count;
    bool has_unknown_devices; /* devices that match no GPU that we know */

    const struct rule *mismatch; /* for which an Event has been posted; or NULL */
};

void allocatable_start(struct allocatable *allocatable, const struct loop *loop,
                       struct monitor *monitor, struct action_log *action_log,
                       struct timer *review);
void allocatable_stop(struct allocatable *allocatable);

/* With `new_state`, GPUs that are already withdrawn in it get no new event. */
void allocatable_configure(struct allocatable *allocatable, bool new_state);

/* Which GPUs the settings let us withdraw without taking the node out. `node` may be NULL. */
struct isolatable allocatable_isolatable(const struct allocatable *allocatable, const json_t *node);

enum plugin_marks allocatable_plugin_marks(const struct allocatable *allocatable,
                                           const struct removal *removal);

/* Returns whether the GPUs should be read again, to match new devices to them. */
bool allocatable_review(struct allocatable *allocatable, const struct removal *removal,
                        const json_t *node);

size_t allocatable_count_withdrawn(const struct allocatable *allocatable);
