/* SPDX-License-Identifier: Apache-2.0 */
/* dashboard: turns a tally into the JSON that programs and the web pages read. */
#pragma once

#include "events/tally.h"

/* {"from", "to", "period_seconds", "metrics": {NAME: {"total", "points", "statistic", "unit"}},
 * "panels"}. A point is {"time", "value"}; empty periods have none. The caller owns the result. */
json_t *dashboard_json(const struct tally *tally);

/* [{"title", "metrics": [NAME], "advice"?, "scaledown_seconds"?}]. It omits metrics whose
 * feature is not enabled and has no events. The caller owns the result. */
json_t *dashboard_panels(const struct tally *tally);
