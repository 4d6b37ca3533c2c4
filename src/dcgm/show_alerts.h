/* SPDX-License-Identifier: Apache-2.0 */
/* show_alerts: prints the field rules and the coverage checks as Prometheus alerts on an exporter's
 * series, for sites that run no agent. */
#pragma once

#include <stdio.h>

#include "dcgm/exporter_plan.h"

/* `unhealthy_xids[code]` is true if that Xid makes a GPU unhealthy, for codes up to
 * ERROR_CODE_MAX. */
void show_alerts(FILE *out, const struct exporter_plan *plan, const bool *unhealthy_xids);
