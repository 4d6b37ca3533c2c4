/* SPDX-License-Identifier: Apache-2.0 */
/* dashboard: turns a tally into JSON, text for a terminal, or a web page. */
#pragma once

#include <stdio.h>

#include "events/tally.h"

/* {"from", "to", "period_seconds", "metrics": {NAME: {"total", "points", "statistic", "unit"}},
 * "panels"}. A point is {"time", "value"}; empty periods have none. The caller owns the result. */
json_t *dashboard_json(const struct tally *tally);

/* [{"title", "metrics": [NAME], "advice"?, "scaledown_seconds"?}]. It omits metrics whose
 * feature is not enabled and has no events. The caller owns the result. */
json_t *dashboard_panels(const struct tally *tally);

/* Writes the panels, with a total and a sparkline for each metric. */
void dashboard_write_text(FILE *out, const struct tally *tally);

/* Writes the result of dashboard_json() as one page, with its scripts and styles inside it. */
void dashboard_write_html(FILE *out, const json_t *dashboard);

/* Makes the same panels and their metrics as a CloudFormation template. Fails if the set exceeds
 * one of CloudWatch's limits. The caller owns *out. */
int cloudformation_make(const struct metric_set *set, json_t **out, struct error *err);
