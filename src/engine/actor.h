/* SPDX-License-Identifier: Apache-2.0 */
/* actor: what the agent gives to each part that acts on the node's findings. An actor knows nothing
 * else of the agent, so a test can run it alone. */
#pragma once

#include "base/loop.h"
#include "engine/monitor.h"

enum prober_action {
    PROBER_JUDGE_AGAIN, /* the last reading of the GPUs */
    PROBER_READ_NOW,
    PROBER_RESTART, /* close the driver, and read again unless the node is paused */
};

struct actor_env {
    const struct loop *loop;
    struct monitor *monitor;

    /* Settles the monitor, and then reviews every actor. Never call it from inside a review. */
    void (*settle)(void *context);
    void (*ask_prober)(void *context, enum prober_action action);
    void *context;
};
