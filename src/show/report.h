/* SPDX-License-Identifier: Apache-2.0 */
/* report: prints a report in the chosen format. */
#pragma once

#include <stdio.h>

#include "model/report.h"

enum report_format {
    FORMAT_TEXT,
    FORMAT_JSON,
    FORMAT_NAGIOS,
    FORMAT_NPD,
    FORMAT_COLOUR, /* text, for a terminal */
    FORMAT_COUNT,
};

extern const char *const report_format_names[];

/* What Nagios or node-problem-detector expects from a plugin. */
struct plugin_format {
    int exit_codes[STATUS_COUNT];
    /* For an error that prevents the check, which counts as unknown. `message` is printable. */
    void (*show_failure)(FILE *out, const char *message);
};

/* Returns NULL for a format that is not a plugin's. */
const struct plugin_format *report_format_plugin(enum report_format format);

void show_report(FILE *out, const struct report *report, enum report_format format);

/* The same, into a string that the caller owns. */
char *report_render(const struct report *report, enum report_format format);

void show_report_text(FILE *out, const struct report *report, bool colour);
