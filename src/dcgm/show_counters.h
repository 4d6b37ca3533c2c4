/* SPDX-License-Identifier: Apache-2.0 */
/* show_counters: prints a plan as dcgm-exporter's counters file: plain, as a ConfigMap or for
 * Helm. */
#pragma once

#include <stdio.h>

#include "dcgm/exporter_plan.h"

void show_counters(FILE *out, const struct exporter_plan *plan);
void show_counters_configmap(FILE *out, const struct exporter_plan *plan);
void show_counters_helm(FILE *out, const struct exporter_plan *plan);

/* Prints a line for each field that the model has but the exporter release cannot supply. */
void show_counters_dropped(FILE *out, const char *prefix, const struct exporter_plan *plan);
