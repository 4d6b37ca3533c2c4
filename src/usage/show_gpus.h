/* SPDX-License-Identifier: Apache-2.0 */
/* show_gpus: the output of sickbay gpus: the table of GPUs, and the report on one job or pod. */
#pragma once

#include <stdio.h>

#include "model/report.h"
#include "model/usage.h"

/* The caller owns the results. Unknown values are null. */
json_t *gpus_json(const struct node_report *node, const struct telemetry *telemetry,
                  const struct holdings *holdings);
json_t *usage_json(const struct usage *usage);

void show_gpus(FILE *out, const json_t *table);

/* Takes {"owner", "node", "running", "from", "to", "gpus", "remarks"}. */
void show_usage(FILE *out, const json_t *report);
