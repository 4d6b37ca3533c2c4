/* SPDX-License-Identifier: Apache-2.0 */
/* logger: the agent's log, one JSON object to a line on standard error. It never waits for a
 * reader, and in a storm it drops lines and then says how many. The history has every event. */
#pragma once

#include <jansson.h>

#include "base/mem.h"

void log_event(const json_t *event);

/* `level` is "INFO", "WARNING" or "ERROR". */
void log_message(const char *level, const char *format, ...) PRINTF_LIKE(2);

/* Reports dropped lines once there is room. Call it at each tick. */
void log_catch_up(void);
