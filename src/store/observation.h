/* SPDX-License-Identifier: Apache-2.0 */
/* observation: an observation as JSON and back, so that a period can be judged again. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "catalog/rules.h"
#include "model/observation.h"

/* An observation, with what it points to. */
struct kept_observation {
    struct observation seen;
    char text[320];
    char rule[RULE_NAME_SIZE];
    struct gpu_survey survey;
};

/* Leaves out the node's name. The caller owns the result. */
json_t *observation_save(const struct observation *observation);

int observation_load(const json_t *saved, struct kept_observation *out, struct error *err);
