/* SPDX-License-Identifier: Apache-2.0 */
/* series: a profile in Prometheus's text format, under dcgm-exporter's names and labels, so that
 * dashboards made for it work. */
#pragma once

#include <stdio.h>

#include "model/telemetry.h"
#include "model/usage.h"

struct series_page {
    const char *node, *driver_version;
    const struct telemetry *telemetry;
    const struct holdings *holdings;
    enum profile profile;
    size_t limit;
};

/* Like the exporter, it repeats a GPU's series for each of its owners. If that passes the limit, it
 * names only the first owner. If that is still too many, it leaves out the least useful fields. */
void show_series(FILE *out, const struct series_page *page);
