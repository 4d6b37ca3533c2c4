/* SPDX-License-Identifier: Apache-2.0 */
/* demo_node: simulates one node, by passing made-up observations to the real judge. */
#pragma once

#include "engine/monitor.h"

enum {
    DEMO_NODE_GPUS = 8
};

struct demo_node {
    struct run_config config; /* a shallow copy, with its own node name */
    struct monitor *monitor;
    unsigned number;
    json_t *outbox; /* borrowed; the node's events are appended to this list */
};

/* A kernel log line: an error on a GPU or, if `code` is 0, a message that matches `rule`. */
struct demo_fault {
    uint32_t code;
    enum rule_id rule;
    const char *subject, *text;
};

/* The struct must not move after the start. Events get the time `time_ms`, which may be past. */
void demo_node_start(struct demo_node *node, const struct run_config *config, unsigned number,
                     json_t *outbox);
void demo_node_break(struct demo_node *node, const struct demo_fault *fault, unsigned gpu,
                     int64_t time_ms);
void demo_node_repair(struct demo_node *node, int64_t time_ms);
void demo_node_stall(struct demo_node *node, const char *filesystem, int64_t start_ms,
                     int64_t end_ms);
void demo_node_heartbeat(struct demo_node *node, int64_t interval_ms, int64_t time_ms);
