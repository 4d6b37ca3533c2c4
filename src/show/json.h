/* SPDX-License-Identifier: Apache-2.0 */
/* json: the report as JSON. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "model/report.h"

/* Writes one node at a time, so memory use does not grow with the number of nodes. */
void show_report_json(FILE *out, const struct report *report);

/* The caller owns these results. An unknown time is null. A node's outline is its report without
 * the findings. */
json_t *time_json(int64_t time_ms);
json_t *node_outline_json(const struct node_report *node);
json_t *finding_json(const struct finding *finding);

/* Writes `value`, indented, and releases it. */
void show_json(FILE *out, json_t *value);
