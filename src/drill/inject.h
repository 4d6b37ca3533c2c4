/* SPDX-License-Identifier: Apache-2.0 */
/* inject: makes up the observation of a failure, and gives it to a node's monitor. */
#pragma once

#include "base/clock.h"
#include "engine/monitor.h"

#define DRILL_MAX_MS (2 * HOUR_MS)

struct drill {
    struct observation seen; /* without its text */
    struct fault_key key;
    int64_t for_ms;
};

/* Reads {"kind", "code", "place", "for_ms"}. Fails if the node is in no state for that drill. */
int drill_plan(const struct monitor *monitor, const json_t *request, struct drill *out,
               struct error *err);

/* Whether the settings would have it take anything out of service. */
bool drill_is_unhealthy(const struct drill *drill, const struct policy *policy);

/* `who` and `why` are printable. */
void drill_begin(const struct drill *drill, struct monitor *monitor, const char *who);
void drill_end(const struct drill *drill, struct monitor *monitor, const char *why);
