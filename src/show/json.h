/* SPDX-License-Identifier: Apache-2.0 */
/* json: the report in the one shape that programs read. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "model/report.h"

/* Writes one node to a line, so memory does not grow with their number. */
void show_report_json(FILE *out, const struct report *report);

/* The caller owns these. A time that is not known is null. A node's outline is all but its
 * findings. */
json_t *time_json(int64_t time_ms);
json_t *node_outline_json(const struct node_report *node);
json_t *finding_json(const struct finding *finding);

/* Writes `value`, indented, and releases it. */
void show_json(FILE *out, json_t *value);
