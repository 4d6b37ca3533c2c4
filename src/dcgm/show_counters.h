/* SPDX-License-Identifier: Apache-2.0 */
/* show_counters: a recipe as dcgm-exporter's counters file, bare or wrapped for Kubernetes. */
#pragma once

#include <stdio.h>

#include "dcgm/exporter_plan.h"

void show_counters(FILE *out, const struct exporter_plan *plan);
void show_counters_configmap(FILE *out, const struct exporter_plan *plan);
void show_counters_helm(FILE *out, const struct exporter_plan *plan);

/* A line, after `prefix`, for each field that the model has and the exporter cannot take. */
void show_counters_dropped(FILE *out, const char *prefix, const struct exporter_plan *plan);
