/* SPDX-License-Identifier: Apache-2.0 */
/* events: the events of a repair. */
#pragma once

#include "engine/monitor.h"
#include "judge/repair_plan.h"

/* Set the monitor, and zero the rest. */
struct repair_events {
    struct monitor *monitor;
    struct fault_key cause; /* the finding that the events are linked to */
    uint64_t last_message;  /* its hash, to avoid repeating it */
};

/* The finding and its first evidence. Empty for NULL. */
struct evidence repair_cause(const struct fault *fault);

/* A list of addresses, which the caller owns. */
json_t *repair_list_gpus(const struct node_state *state, gpu_set gpus);

/* The node has begun to wait or to evict, or is about to take a step. */
void repair_announce_phase(struct repair_events *events, enum repair_phase phase,
                           const struct repair_plan *plan);

/* What a dry run would do, if anything. */
void repair_announce_dry_run(struct repair_events *events, const struct repair_plan *plan);

/* Why the repair waits: `obstacle`, or if that is NULL the keys of `work`. */
void repair_announce_wait(struct repair_events *events, const struct repair_plan *plan,
                          const char *obstacle, json_t *work);

void repair_announce_result(struct repair_events *events, enum repair_phase step,
                            enum repair_result result, int exit_code, const char *remark);
