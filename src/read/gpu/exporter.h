/* SPDX-License-Identifier: Apache-2.0 */
/* exporter: scrapes this node's GPU exporter. It requests only the metrics page. */
#pragma once

#include <stdatomic.h>

#include "model/telemetry.h"

/* Blocks for up to 5 s, or until *stop, which may be NULL. Whatever fails is in the result's
 * `error`. Release it with telemetry_clear(). */
struct telemetry exporter_scrape(const char *url, const atomic_bool *stop);
