/* SPDX-License-Identifier: Apache-2.0 */
/* fabric: judges a GPU's registration with its NVLink fabric, and the fabric's health. */
#pragma once

#include "judge/step.h"

/* For a GPU that answered the probe. Returns false if it has an open fabric finding, and the fabric
 * could not be read. */
bool judge_fabric(const struct judge_step *step, const struct driver_gpu *gpu);

/* Whether it has a fabric, and its registration has not ended. */
bool fabric_is_joining(const struct driver_gpu *gpu);

/* Whether the node has just booted, or the driver just loaded. */
bool fabric_may_be_training(const struct node_state *state);

/* Whether the GPU has this finding, active or on probation. The caller must then test for it even
 * when it would otherwise skip the test. */
bool gpu_finding_is_open(const struct judge_step *step, enum rule_id rule,
                         const struct driver_gpu *gpu);
