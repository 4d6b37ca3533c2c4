/* SPDX-License-Identifier: Apache-2.0 */
/* dashboard: a tally as the JSON that programs and the pages read. */
#pragma once

#include "events/tally.h"

/* {"from", "to", "period_seconds", "metrics": {NAME: {"total", "points", "statistic", "unit"}},
 * "panels"}. A point is {"time", "value"}, and a quiet period has none. The caller owns it. */
json_t *dashboard_json(const struct tally *tally);

/* [{"title", "metrics": [NAME], "advice"?, "scaledown_seconds"?}], of only the metrics that are
 * shown. The caller owns it. */
json_t *dashboard_panels(const struct tally *tally);
