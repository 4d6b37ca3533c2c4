/* SPDX-License-Identifier: Apache-2.0 */
/* telemetry: judges one reading of the GPUs' metrics, whatever its source. Fold the kernel log and
 * the probe's snapshot first. */
#pragma once

#include "judge/step.h"

void judge_telemetry(const struct judge_step *of_any_boot);

/* Returns the bits of the field that rules read, which are all or none unless it is a bitmask. */
uint64_t telemetry_bits_read(const struct policy *policy, unsigned id);

/* All of a reading that can bear on a verdict, with what the probe has measured that qualifies it.
 * Unlike the whole, it seldom changes, and so is cheap to record. Release it with
 * telemetry_clear(). */
struct telemetry telemetry_digest(const struct policy *policy, const struct telemetry *whole,
                                  const struct telemetry *probed);
