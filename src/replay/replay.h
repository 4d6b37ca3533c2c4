/* SPDX-License-Identifier: Apache-2.0 */
/* replay: runs policies over the past of any number of nodes, in virtual time. */
#pragma once

#include "replay/plan.h"

struct replay_request {
    struct plan *plans; /* the one on trial, and perhaps one to compare it with */
    size_t plan_count;
    char *const *sources; /* histories, state directories and logs */
    size_t source_count;
    void (*on_error)(const struct error *err);
    void (*progress)(const char *activity,
                     double share); /* called often; the share is below 0 if not known */
};

/* *out gets the report that docs/drills.md describes, which the caller owns. */
int replay_run(const struct replay_request *request, json_t **out, struct error *err);
