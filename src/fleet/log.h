/* SPDX-License-Identifier: Apache-2.0 */
/* log: the server's lines on standard error. Any thread may write one. */
#pragma once

#include "base/error.h"

void log_line(const char *format, ...) PRINTF_LIKE(1);

/* Tells of a trouble when it begins or changes, and when it ends. `told` remembers it, and is empty
 * at first. `trouble` is NULL while all is well. */
void log_error_change(struct error *logged, const struct error *failure);
