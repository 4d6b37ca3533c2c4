/* SPDX-License-Identifier: Apache-2.0 */
/* telemetry: judges one reading of the GPUs' metrics, whatever its source. Judge the kernel log and
 * the probe's snapshot first. */
#pragma once

#include "judge/step.h"

void judge_telemetry(const struct judge_step *original);

/* Returns the bits of the field that rules read, which are all or none unless it is a bitmask. */
uint64_t telemetry_bits_read(const struct policy *policy, unsigned id);

/* Returns only the values that can change a verdict, and the probe's values that they depend on.
 * They seldom change, so they are cheap to record. Free the result with telemetry_clear(). */
struct telemetry telemetry_digest(const struct policy *policy, const struct telemetry *whole,
                                  const struct telemetry *probed);
