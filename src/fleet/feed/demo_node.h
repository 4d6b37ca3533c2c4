/* SPDX-License-Identifier: Apache-2.0 */
/* demo_node: a simulated node. What it sees is made up; what it makes of that is the real judge's.
 */
#pragma once

#include "engine/monitor.h"

enum {
    DEMO_NODE_GPUS = 8
};

struct demo_node {
    struct run_config config; /* borrows all but its name */
    struct monitor *monitor;
    unsigned number;
    json_t *outbox; /* borrowed: the list to which its events go */
};

/* A line of the kernel's: an Xid on a GPU, or else a sighting of a rule. */
struct demo_fault {
    uint32_t xid;
    enum rule_id rule;
    const char *subject, *text;
};

/* The mime must stay where it is. Each of these happens at `time_ms`, which may be past. */
void demo_node_start(struct demo_node *node, const struct run_config *config, unsigned number,
                     json_t *outbox);
void demo_node_break(struct demo_node *node, const struct demo_fault *fault, unsigned gpu,
                     int64_t time_ms);
void demo_node_repair(struct demo_node *node, int64_t time_ms);
void demo_node_stall(struct demo_node *node, const char *filesystem, int64_t start_ms,
                     int64_t end_ms);
void demo_node_heartbeat(struct demo_node *node, int64_t interval_ms, int64_t time_ms);
