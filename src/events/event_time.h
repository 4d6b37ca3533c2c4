/* SPDX-License-Identifier: Apache-2.0 */
/* event_time: when an event happened. */
#pragma once

#include <jansson.h>

#include "base/clock.h"
#include "base/span.h"

/* Reads the forms of DATE_RFC3339. A time with no zone is UTC, and a date alone is its midnight.
 * Gives TIME_UNKNOWN for anything else, and where date_ms() does. */
int64_t event_time_parse(struct span text);

/* The event's `datetime`, or TIME_UNKNOWN. */
int64_t event_time_of(const json_t *event);
