/* SPDX-License-Identifier: Apache-2.0 */
/* observation: converts an observation to and from JSON, so that a period can be judged again. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "catalog/rules.h"
#include "model/mark.h"

/* Text other than a mark is cut to this size. Replay detects a cut line by its length, so this must
 * not change. */
enum {
    KEPT_LINE_SIZE = 320
};

/* An observation, with what it points to. */
struct kept_observation {
    struct observation seen;
    char text[sizeof(struct mark_text)];
    char rule[RULE_NAME_SIZE];
    struct gpu_snapshot snapshot;
    struct telemetry telemetry;
    struct host_items items;
};

/* Leaves out the node's name. The caller owns the result. */
json_t *observation_save(const struct observation *observation);

int observation_load(const json_t *saved, struct kept_observation *out, struct error *err);

/* Call it after a load, whatever the result. */
void kept_observation_clear(struct kept_observation *kept);
