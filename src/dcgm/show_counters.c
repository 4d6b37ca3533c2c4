/* SPDX-License-Identifier: Apache-2.0 */
#include "dcgm/show_counters.h"

#include "base/mem.h"

void show_counters_dropped(FILE *out, const char *prefix, const struct exporter_plan *plan)
{
    for (const struct field *field = nvidia_fields; field->name; field++) {
        enum missing missing = exporter_plan_missing(plan, field);
        if (missing == MISSING_LIMIT || missing == MISSING_RELEASE)
            fprintf(out, "%s%s\n", prefix, exporter_plan_explain(plan, field, missing).text);
    }
}

static void show_indented(FILE *out, const struct exporter_plan *plan, const char *indent)
{
    AUTO_FREE char *comment = xasprintf("%s# ", indent);
    fprintf(out, "%sWritten by sickbay profile render: %s.\n", comment,
            exporter_plan_title(plan).text);
    show_counters_dropped(out, comment, plan);

    enum profile section = PROFILE_NONE;
    for (const struct field *field = nvidia_fields; field->name; field++) {
        size_t parts = exporter_plan_parts(plan, field);
        if (parts && field->profile != section) {
            section = field->profile;
            fprintf(out, "%s%s\n", comment, profile_names[section]);
        }
        for (unsigned part = 0; part < parts; part++)
            fprintf(out, "%s%s, %s, %s (%s)\n", indent,
                    field_spell(exporter_plan_name(plan, field), part).text, field_type(field),
                    field->help, field->unit);
    }
}

void show_counters(FILE *out, const struct exporter_plan *plan)
{
    show_indented(out, plan, "");
}

void show_counters_configmap(FILE *out, const struct exporter_plan *plan)
{
    fprintf(out,
            "apiVersion: v1\n"
            "kind: ConfigMap\n"
            "metadata:\n"
            "  name: sickbay-%s\n"
            "data:\n"
            "  # For dcgm-exporter -m NAMESPACE:NAME.\n"
            "  metrics: |\n",
            profile_names[plan->profile]);
    show_indented(out, plan, "    ");
    fputs("  # For the GPU Operator's dcgmExporter.config.name.\n  dcgm-metrics.csv: |\n", out);
    show_indented(out, plan, "    ");
}

void show_counters_helm(FILE *out, const struct exporter_plan *plan)
{
    fputs("# Values for NVIDIA's dcgm-exporter chart.\ncustomMetrics: |\n", out);
    show_indented(out, plan, "  ");
}
