/* SPDX-License-Identifier: Apache-2.0 */
/* events: makes the events that report the progress of a repair. */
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

/* A list of PCI addresses, which the caller owns. */
json_t *repair_list_gpus(const struct node_state *state, gpu_set gpus);

/* Reports that the node starts to wait or to evict, or is about to run a step. */
void repair_announce_phase(struct repair_events *events, enum repair_phase phase,
                           const struct repair_plan *plan);

/* Reports what the repair would do if this were not a dry run. */
void repair_announce_dry_run(struct repair_events *events, const struct repair_plan *plan);

/* Reports why the repair waits: `obstacle`, or if that is NULL the keys of `work`. */
void repair_announce_wait(struct repair_events *events, const struct repair_plan *plan,
                          const char *obstacle, json_t *work);

void repair_announce_result(struct repair_events *events, enum repair_phase step,
                            enum repair_result result, int exit_code, const char *remark);
