/* SPDX-License-Identifier: Apache-2.0 */
/* replay: runs policies over the recorded past of any number of nodes, in simulated time. */
#pragma once

#include "replay/plan.h"

struct replay_request {
    struct plan *plans; /* the plan to test, and optionally a second to compare it with */
    size_t plan_count;
    char *const *sources; /* histories, state directories and logs */
    size_t source_count;
    void (*on_error)(const struct error *err);
    void (*progress)(const char *activity,
                     double share); /* called often; `share` is below 0 if not known */
};

/* *out gets the report that docs/drills.md describes. The caller owns it. */
int replay_run(const struct replay_request *request, json_t **out, struct error *err);
