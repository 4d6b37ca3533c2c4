/* SPDX-License-Identifier: Apache-2.0 */
/* event_time: when an event happened. */
#pragma once

#include <jansson.h>

#include "base/clock.h"
#include "base/span.h"

/* Reads RFC 3339, as "2025-03-11T09:00:10.596+00:00", and the ways in which loggers and databases
 * bend it: ",596", "+01", " +0100" and " JST". One with no zone is UTC, and a date alone is its
 * midnight. Gives TIME_UNKNOWN for anything else, and where date_ms() does. */
int64_t event_time_parse(struct span text);

/* The event's `datetime`, or TIME_UNKNOWN. */
int64_t event_time_of(const json_t *event);
