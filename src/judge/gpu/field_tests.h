/* SPDX-License-Identifier: Apache-2.0 */
/* field_tests: applies one rule to one GPU's metrics. */
#pragma once

#include "judge/step.h"

struct tested_gpu {
    const struct judge_step *step;
    struct gpu_state *state;
    const struct gpu_metrics *metrics;
    const struct gpu_model *model; /* may be NULL */
};

struct metric_finding {
    struct fault_key key;
    struct verdict verdict;
    struct evidence evidence;
};

/* Raises or passes the rule's finding. If the field is missing, it does neither. */
void field_rule_apply(const struct tested_gpu *gpu, const struct field_rule *row);
