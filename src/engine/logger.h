/* SPDX-License-Identifier: Apache-2.0 */
/* logger: the agent's log, one JSON object per line on standard error. It never blocks. If there
 * are too many lines, it drops some and later says how many. The history has every event. */
#pragma once

#include <jansson.h>

#include "base/mem.h"

void log_event(const json_t *event);

/* `level` is "INFO", "WARNING" or "ERROR". */
void log_message(const char *level, const char *format, ...) PRINTF_LIKE(2);

/* Reports dropped lines once there is room. Call it at each tick. */
void log_catch_up(void);
