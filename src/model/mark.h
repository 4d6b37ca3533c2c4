/* SPDX-License-Identifier: Apache-2.0 */
/* mark: the line stored in the scheduler for one finding that has taken a node out. An agent with
 * no history can restore the finding from it. Example:
 *
 *   gpu.xid certain code=79 remedy=reboot from=event boot=5be0a9d3 gpus=8 subject=gpu/0000:3b:00.0
 *
 * Other versions of the agent read marks too, so a word may be added but never changed. */
#pragma once

#include "model/observation.h"

struct marked_attempt {
    enum repair_phase step;
    int64_t time_s; /* 0 if not known */
};

struct mark {
    char rule[RULE_NAME_SIZE], subject[SUBJECT_SIZE], uuid[GPU_UUID_SIZE];
    uint32_t code;
    bool certain, from_event, on_probation;
    enum remedy remedy;
    enum approval approval;
    char drill[24]; /* a drill's expiry time, or empty. A drill's mark is never imported */

    /* These describe the node. */
    char boot[9]; /* the start of its boot id */
    uint32_t gpus, relapses, attempts;
    struct marked_attempt attempted[ATTEMPTS_MAX]; /* the latest first */
    enum repair_phase phase, tried;
};

struct mark_text {
    char text[416];
};

struct mark_text mark_format(const struct mark *mark);

/* Skips unknown words. Fails only if the rule, the certainty or the subject is missing. */
bool mark_parse(struct span line, struct mark *out);

static inline const char *certainty_name(bool certain)
{
    return certain ? "certain" : "inferred";
}
