/* SPDX-License-Identifier: Apache-2.0 */
/* log: writes the server's log lines to standard error. Any thread may call these. */
#pragma once

#include "base/error.h"

void log_line(const char *format, ...) PRINTF_LIKE(1);

/* Logs an error when it begins, changes or ends. `logged` holds the last one, and is empty at
 * first. `failure` is NULL when there is no error. */
void log_error_change(struct error *logged, const struct error *failure);
