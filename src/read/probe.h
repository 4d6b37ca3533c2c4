/* SPDX-License-Identifier: Apache-2.0 */
/* probe: asks the driver about every GPU, from a child, within a deadline. */
#pragma once

#include "model/survey.h"

/* A program that probes must hand these arguments to nvml_probe_main(): PROBE_COMMAND LIBRARY. */
#define PROBE_COMMAND "internal-probe"

/* Fills in the survey's driver and listed GPUs with what was learnt within `timeout_ms`. */
void probe_survey(const char *library, int64_t timeout_ms, struct gpu_survey *survey);
