/* SPDX-License-Identifier: Apache-2.0 */
/* reset_detection: tells from a GPU's readings that it has been reset or recovered. Only a reset
 * zeroes the volatile counters, applies a repair or withdraws the driver's request for one. */
#pragma once

#include "judge/step.h"

void reset_detect(const struct judge_step *step, struct gpu_state *state,
                  const struct driver_gpu *gpu);
