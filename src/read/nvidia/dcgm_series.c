/* SPDX-License-Identifier: Apache-2.0 */
/* Parses one line of dcgm-exporter's page. */
#include <math.h>
#include <stdlib.h>

#include "base/mem.h"
#include "base/text.h"
#include "read/nvidia/reader.h"

static const struct {
    const char *name;
    enum series_label label;
} label_names[] = {
    {"gpu", LABEL_INDEX},        {"UUID", LABEL_UUID},         {"uuid", LABEL_UUID},
    {"gpu_uuid", LABEL_UUID},    {"pci_bus_id", LABEL_PCI},    {"modelName", LABEL_MODEL},
    {"model_name", LABEL_MODEL}, {"Hostname", LABEL_HOST},     {"hostname", LABEL_HOST},
    {"instance", LABEL_TARGET},  {"GPU_I_ID", LABEL_INSTANCE}, {"nvlink", LABEL_LINK},
};

/* Exporters up to 4.8.2 do not escape their labels, and a user chooses a job's name. The GPU's own
 * labels come first, so only the first of each name is used. */
static void take_labels(struct span text, struct series *series)
{
    while (!span_empty(text)) {
        struct span name = span_trim(span_take_field(&text, '='));
        span_take_field(&text, '"');
        struct span value = {text.at, text.at};
        while (value.end < text.end && *value.end != '"')
            value.end += *value.end == '\\' && value.end + 1 < text.end ? 2 : 1;
        text.at = value.end;
        span_take_field(&text, ',');

        if (span_equals(name, "hpc_job"))
            return;
        for (size_t i = 0; i < ARRAY_LEN(label_names); i++)
            if (span_equals(name, label_names[i].name) && !series->labels[label_names[i].label].at)
                series->labels[label_names[i].label] = value;
    }
}

/* DCGM has special values for "blank" and for three reasons for it, in each of its types. A counter
 * can grow past the lower ones, so only the exact values count. */
static bool is_blank_value(double value)
{
    return !isfinite(value) || value >= 0x1p63 || (value >= 0x7ffffff0 && value <= 0x7ffffff3) ||
           (value >= 0x1p47 && value <= 0x1p47 + 3);
}

bool dcgm_series_parse(struct span line, struct series *series)
{
    span_skip_blanks(&line);
    const char *open = memchr(line.at, '{', span_len(line));
    const char *close = memrchr(line.at, '}', span_len(line));
    if (!open || !close || close < open)
        return false;
    *series = (struct series){span_trim((struct span){line.at, open})};
    take_labels((struct span){open + 1, close}, series);

    char number[48], *end = NULL;
    text_copy(number, sizeof number, span_trim((struct span){close + 1, line.end}));
    series->value = strtod(number, &end);
    if (end == number || (*end && !is_blank(*end)) || is_blank_value(series->value))
        series->value = NAN;
    return number[0];
}
