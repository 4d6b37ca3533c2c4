/* SPDX-License-Identifier: Apache-2.0 */
/* json: the report in the one shape that programs read. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "model/report.h"

/* Writes one node to a line, so memory does not grow with their number. */
void show_report_json(FILE *out, const struct report *report);

/* The caller owns the result. */
json_t *finding_json(const struct finding *finding);

/* Writes `value`, indented, and releases it. */
void show_json(FILE *out, json_t *value);
