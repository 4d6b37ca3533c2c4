/* SPDX-License-Identifier: Apache-2.0 */
#include "show/report.h"

#include "base/mem.h"
#include "show/json.h"
#include "show/text.h"

const char *const report_format_names[] = {"text", "json", "nagios", "npd", "colour", NULL};

const struct plugin_format *report_format_plugin(enum report_format format)
{
    static const struct plugin_format *const plugins[FORMAT_COUNT] = {
        [FORMAT_NAGIOS] = &nagios_format,
        [FORMAT_NPD] = &npd_format,
    };
    return plugins[format];
}

void show_report(FILE *out, const struct report *report, enum report_format format)
{
    const struct plugin_format *plugin = report_format_plugin(format);
    if (plugin)
        plugin->show_report(out, report);
    else if (format == FORMAT_JSON)
        show_report_json(out, report);
    else
        show_report_text(out, report, format == FORMAT_COLOUR);
}

char *report_render(const struct report *report, enum report_format format)
{
    char *text = NULL;
    size_t length = 0;
    FILE *out = xcheck(open_memstream(&text, &length));
    show_report(out, report, format);
    fclose(out);
    return xcheck(text);
}
