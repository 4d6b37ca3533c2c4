/* SPDX-License-Identifier: Apache-2.0 */
/* heartbeat: a node's report as an event, which shows the fleet server that the node is up. */
#pragma once

#include "engine/monitor.h"

/* It has the worst findings, and no history. The caller owns it. */
json_t *heartbeat_make(const struct monitor *monitor, int64_t interval_ms);
