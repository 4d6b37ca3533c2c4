/* SPDX-License-Identifier: Apache-2.0 */
/* show_alerts: the field rules and coverage as Prometheus rules over an exporter's series, for
 * sites that run no agent. */
#pragma once

#include <stdio.h>

#include "dcgm/exporter_plan.h"

/* `unhealthy_xids` says of each code up to XID_CODE_MAX whether it makes a GPU unhealthy. */
void show_alerts(FILE *out, const struct exporter_plan *plan, const bool *unhealthy_xids);
