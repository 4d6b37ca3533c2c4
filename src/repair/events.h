/* SPDX-License-Identifier: Apache-2.0 */
/* events: the events of a repair. */
#pragma once

#include "engine/monitor.h"
#include "repair/plan.h"

/* Set the keeper, and zero the rest. */
struct repair_news {
    struct keeper *keeper;
    struct fault_key cause; /* under which the events are found */
    uint64_t last_told;     /* so that what goes on is told once */
};

/* The finding and its first evidence. Empty for NULL. */
struct sentence repair_cause(const struct fault *fault);

/* A list of addresses, which the caller owns. */
json_t *repair_list_gpus(const struct node_state *state, gpu_set gpus);

/* The node has begun to wait or to evict, or is about to take a step. */
void repair_tell_phase(struct repair_news *news, enum repair_phase phase,
                       const struct treatment *plan);

/* What a dry run would do, if anything. */
void repair_tell_rehearsal(struct repair_news *news, const struct treatment *plan);

/* What holds it up: `obstacle`, or if that is NULL the keys of `work`. */
void repair_tell_wait(struct repair_news *news, const struct treatment *plan, const char *obstacle,
                      json_t *work);

void repair_tell_result(struct repair_news *news, enum repair_phase step, enum repair_result result,
                        int exit_code, const char *remark);
