/* SPDX-License-Identifier: Apache-2.0 */
/* gpu_snapshot: judges one snapshot of the GPUs, by comparing the bus, the driver's list and what
 * is expected. Judge the kernel log first: it says whether a memory error was contained. */
#pragma once

#include "judge/step.h"

void judge_gpu_snapshot(const struct judge_step *step);

/* If `fault` is for a call that has not returned, makes it unhealthy without waiting. */
void gpu_snapshot_raise_if_stuck(const struct judge_step *step, struct fault *fault);

/* How long the driver may take to start the snapshot's GPUs before that is a fault. */
int64_t snapshot_start_limit_ms(const struct gpu_snapshot *snapshot);
