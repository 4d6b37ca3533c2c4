/* SPDX-License-Identifier: Apache-2.0 */
/* allocatable: the GPUs that the kubelet has to offer. With the proxy it sets their health; with or
 * without, it checks the Node's allocatable against our own count. */
#pragma once

#include "agent/action_log.h"
#include "k8s/device_plugin/proxy.h"

struct withdrawal {
    struct pci_address pci;
    struct fault_key cause;
};

struct stock {
    struct herald *herald;
    struct proxy *proxy; /* may be NULL */
    void (*changed)(void *context);
    void *context;

    gpu_set out, vouched; /* during a review */
    struct withdrawal withdrawals[GPUS_MAX];
    size_t withdrawal_count;
    bool has_strangers; /* devices of which we do not know the GPU */

    const struct rule *discord; /* or NULL */
    int64_t discord_ms;
};

void stock_start(struct stock *stock, struct event_base *base, struct herald *herald,
                 void (*changed)(void *context), void *context);
void stock_stop(struct stock *stock);

/* With `new_state`, what that has withdrawn already is not told again. */
void stock_take_up(struct stock *stock, bool new_state);

/* Which faults the settings let us deal with by withdrawing GPUs alone. `node` may be NULL. */
struct confinement stock_confinement(const struct stock *stock, const json_t *node);

enum plugin_wish stock_wish_for_plugin(const struct stock *stock, const struct removal *removal);

/* Returns whether the GPUs should be probed again, to find whose some new devices are. */
bool stock_review(struct stock *stock, const struct removal *removal, const json_t *node);

size_t stock_count_withdrawn(const struct stock *stock);
