/* SPDX-License-Identifier: Apache-2.0 */
#include "dcgm/show_counters.h"

#include "base/mem.h"

void show_counters_dropped(FILE *out, const char *prefix, const struct recipe *recipe)
{
    for (const struct field *field = fields; field->name; field++) {
        enum lack lack = recipe_lacks(recipe, field);
        if (lack == LACK_ROOM || lack == LACK_RELEASE)
            fprintf(out, "%s%s\n", prefix, recipe_explain(recipe, field, lack).text);
    }
}

static void show_indented(FILE *out, const struct recipe *recipe, const char *indent)
{
    AUTO_FREE char *comment = xasprintf("%s# ", indent);
    fprintf(out, "%sWritten by sickbay profile render: %s.\n", comment, recipe_title(recipe).text);
    show_counters_dropped(out, comment, recipe);

    enum profile section = PROFILE_NONE;
    for (const struct field *field = fields; field->name; field++) {
        size_t parts = recipe_parts(recipe, field);
        if (parts && field->profile != section) {
            section = field->profile;
            fprintf(out, "%s%s\n", comment, profile_names[section]);
        }
        for (unsigned part = 0; part < parts; part++)
            fprintf(out, "%s%s, %s, %s (%s)\n", indent,
                    field_spell(recipe_name(recipe, field), part).text, field_type(field),
                    field->help, field->unit);
    }
}

void show_counters(FILE *out, const struct recipe *recipe)
{
    show_indented(out, recipe, "");
}

void show_counters_configmap(FILE *out, const struct recipe *recipe)
{
    fprintf(out,
            "apiVersion: v1\n"
            "kind: ConfigMap\n"
            "metadata:\n"
            "  name: sickbay-%s\n"
            "data:\n"
            "  # For dcgm-exporter -m NAMESPACE:NAME.\n"
            "  metrics: |\n",
            profile_names[recipe->profile]);
    show_indented(out, recipe, "    ");
    fputs("  # For the GPU Operator's dcgmExporter.config.name.\n  dcgm-metrics.csv: |\n", out);
    show_indented(out, recipe, "    ");
}

void show_counters_helm(FILE *out, const struct recipe *recipe)
{
    fputs("# Values for NVIDIA's dcgm-exporter chart.\ncustomMetrics: |\n", out);
    show_indented(out, recipe, "  ");
}
