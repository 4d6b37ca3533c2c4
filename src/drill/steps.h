/* SPDX-License-Identifier: Apache-2.0 */
/* steps: the expected effects of a drill, and the check of each. It does no I/O. */
#pragma once

#include "drill/observer.h"

enum step_id {
    STEP_DETECTED,
    STEP_CONDITION,
    STEP_TAINT,
    STEP_DRAIN,
    STEP_ALLOCATABLE,
    STEP_FLEET,
    STEP_RETURN, /* the only step after the drill has ended */
    STEP_COUNT,
};

enum step_result {
    STEP_PENDING,
    STEP_PASSED,
    STEP_NOT_APPLICABLE,
    STEP_FAILED,
};

extern const char *const step_result_names[];

struct drill_step {
    enum step_result result;
    int64_t after_ms; /* since the drill began */
    struct error detail;
};

struct drill_run {
    struct drill_observer observer;
    struct drill_answer agent; /* its progress */
    json_t *node_before;       /* may be NULL */
    json_t *started;           /* {"id", "expires"} */
    json_t *finding;           /* as last seen; NULL until it is detected */
    struct drill_step steps[STEP_COUNT];
};

const char *drill_step_name(enum step_id id);

/* Why the agent no longer has the drill, or NULL. */
const char *drill_run_ended(const struct drill_run *run);

/* Checks a pending step against the latest readings. If `stop_reason` is not NULL, a step that is
 * still pending fails with that reason. */
void drill_step_review(struct drill_run *run, enum step_id id, int64_t after_ms,
                       const char *stop_reason);

void drill_run_clear(struct drill_run *run);
