/* SPDX-License-Identifier: Apache-2.0 */
/* missing_fields: which of the fields that a GPU's health depends on are missing from a reading. */
#pragma once

#include "judge/step.h"

/* The profile that a reading must cover. A saved scrape need only have the default fields. */
enum profile missing_fields_profile(const struct policy *policy, const struct telemetry *telemetry);

/* Returns their names, or no text. */
struct evidence missing_fields_find(const struct policy *policy, const struct telemetry *telemetry,
                                    const struct gpu_metrics *gpu);

/* Adds to `detail` each field that the driver refused and a rule reads, with that rule. */
void missing_fields_name_refusals(const struct policy *policy, const struct telemetry *telemetry,
                                  struct evidence *detail);
