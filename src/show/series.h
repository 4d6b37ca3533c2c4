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

/* As from the exporter, a GPU's series is repeated for each of its owners. Past the limit each GPU
 * names only its first owner; and if that is not enough, the least useful fields are left out. */
void show_series(FILE *out, const struct series_page *page);
