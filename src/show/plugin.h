/* SPDX-License-Identifier: Apache-2.0 */
/* plugin: the report as Nagios and node-problem-detector expect it from a plugin. */
#pragma once

#include <stdio.h>

#include "model/report.h"

struct plugin_format {
    int exit_codes[STATUS_COUNT];
    void (*show_report)(FILE *out, const struct report *report);
    /* For an error that prevents the check, which counts as unknown. `message` is printable. */
    void (*show_failure)(FILE *out, const char *message);
};

extern const struct plugin_format nagios_format, npd_format;
