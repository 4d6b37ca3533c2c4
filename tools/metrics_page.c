/* SPDX-License-Identifier: Apache-2.0 */
/* metrics_page: generates docs/metrics.md: the GPU metrics, their thresholds and their sources. */
#include <math.h>
#include <stdio.h>

#include "base/clock.h"
#include "dcgm/show_profile.h"
#include "reference.h"

static void print_name(const char *before, const char *name)
{
    struct span rest = span_of(name);
    span_take(&rest, "DCGM_FI_DEV_");
    printf("%s`%s`", before, rest.at);
}

static void print_ids(const struct field *field)
{
    if (!field_is_exported(field)) {
        fputs("ours", stdout);
        return;
    }
    for (size_t first = 0, last = 0; first < field->parts; first = ++last) {
        while (last + 1 < field->parts && field->ids[last + 1] == field->ids[last] + 1)
            last++;
        printf("%s%u", first ? ", " : "", field->ids[first]);
        if (last > first)
            printf("-%u", field->ids[last]);
    }
}

static void print_suppliers(const struct field *field)
{
    if (field->profile == PROFILE_BASELINE)
        fputs("AKS, default", stdout);
    else if (field_is_exported(field))
        fputs("configured", stdout);
    if (field->since && !field->old_name)
        printf(" from %s", dcgm_release_format(field->since).text);
    if (field->driver.way != WAY_NONE && field->profile != PROFILE_NONE)
        printf("%sNVML%s", field_is_exported(field) ? ", " : "",
               field->driver.way == WAY_PROFILING ? " from hopper" : "");
}

static void print_generations(const struct field *field)
{
    if (field->first)
        printf("from %s", nvidia_generations[field->first]);
    if (field->last)
        printf("%sto %s", field->first ? " " : "", nvidia_generations[field->last]);
    printf("%s%s%s%s", field->first || field->last ? "" : "all",
           field->flags & FIELD_NEEDS_LINKS ? ", with NVLink" : "",
           field->flags & FIELD_NEEDS_ECC ? ", with ECC on" : "",
           field->flags & FIELD_NOT_PARTITIONED ? "; may be absent with MIG" : "");
}

static void print_series(const struct field *field)
{
    if (field->kind == KIND_LABEL)
        fputs("0", stdout);
    else if (field->flags & FIELD_PER_LINK)
        fputs("1 a link", stdout);
    else
        printf("%s%zu", field->flags & FIELD_SPORADIC ? "0 or " : "", field->parts);
}

static void print_readers(const struct field *field)
{
    const char *joint = "";
    for (const struct field_rule *row = nvidia_field_rules; row->rule; row++) {
        if (field_rule_reads(row, field->ids[0])) {
            printf("%s`%s`", joint, row->rule->name);
            joint = ", ";
        }
    }
}

static void print_field(const struct field *field)
{
    fputs("| ", stdout);
    print_ids(field);
    print_name(" | ", field->name);
    if (field->new_name)
        print_name("<br>new: ", field->new_name);
    if (field->old_name)
        print_name("<br>old: ", field->old_name);
    printf(" | %s | %s%s | %s | ", field->help, field_kind_names[field->kind],
           field->flags & FIELD_MISTYPED ? " (NVIDIA's file says counter)" : "", field->unit);
    print_suppliers(field);
    fputs(" | ", stdout);
    print_generations(field);
    if (field->profile != PROFILE_NONE) {
        fputs(" | ", stdout);
        print_series(field);
        printf(" | %u | %s | ", field->retention_days, field->flags & FIELD_REQUIRED ? "yes" : "");
        print_readers(field);
    }
    puts(" |");
}

static void print_fields(enum profile profile)
{
    bool collected = profile != PROFILE_NONE;
    if (collected)
        printf("\n### %s\n\n", profile_names[profile]);
    else
        puts("\n### In no profile\n\n`sickbay profile lint` also checks the types of these "
             "fields.\n");
    printf("| Id | Name | Meaning | Type | Unit | Supplied by | GPUs |%s\n"
           "|---|---|---|---|---|---|---|%s\n",
           collected ? " Series | Days | Required | Rules |" : "",
           collected ? "---|---|---|---|" : "");
    for (const struct field *field = nvidia_fields; field->name; field++)
        if (field->profile == profile)
            print_field(field);
}

static void print_cardinality(void)
{
    printf("\n## Series per GPU\n\n"
           "Each cell gives dcgm-exporter %s with the rendered file, then the agent with "
           "`gpu.export: true`.\nBoth count `XID_ERRORS`, which an exporter may omit until there "
           "is an Xid. Each MIG instance on an\nexporter, and each pod or job that shares a GPU, "
           "repeats its series.\n\n| Model | Generation | NVLinks |",
           dcgm_release_format(RELEASE_OF_AKS).text);
    for (enum profile profile = 0; profile < PROFILE_NONE; profile++)
        printf(" %s |", profile_names[profile]);
    puts("\n|---|---|---|---|---|---|");

    for (const struct gpu_model *model = nvidia_models; model->name; model++) {
        printf("| `%s` | %s | %u |", model->name, nvidia_generations[model->generation],
               model->links);
        for (struct exporter_plan it = {0, model, RELEASE_OF_AKS}; it.profile < PROFILE_NONE;
             it.profile++)
            printf(" %zu, %zu |", exporter_plan_series(&it).exporter,
                   exporter_plan_series(&it).agent);
        putchar('\n');
    }
}

static void print_test(const struct field_rule *row)
{
    static const char *const verbs[] = {
        [TEST_ABOVE] = "is above", [TEST_BELOW] = "is below", [TEST_EQUALS] = "is"};
    struct time_text window = duration_format(row->window_ms);

    print_name("", field_by_id(row->field).field->name);
    if (row->plus_field)
        print_name(" plus ", field_by_id(row->plus_field).field->name);
    if (row->test == TEST_ERROR_CODE)
        fputs(" holds a code, which the [Xid policy](gpus.md#xid-policy) judges", stdout);
    else if (row->test == TEST_BITS)
        printf(" has any bit of %#x", (unsigned)row->limit);
    else if (row->test != TEST_RATE)
        printf(" %s %g", verbs[row->test], row->limit);
    else if (isnan(field_rule_limit(row, NULL)))
        printf(" grows by more than the model's limit in %s", window.text);
    else
        printf(" grows by more than %g a second over %s", row->limit, window.text);
    if (row->window_ms && row->test != TEST_RATE)
        printf(" for %s", window.text);
}

static void print_thresholds(void)
{
    puts("\n## Thresholds\n\n"
         "No other reading changes a status, unless the site's settings promote it. Where there is "
         "no\nevidence for a limit, there is no rule. [Rules](rules.md) gives each one's status "
         "and remedy.\n\n"
         "| Rule | When | Profile | GPUs | Evidence |\n|---|---|---|---|---|");
    for (const struct field_rule *row = nvidia_field_rules; row->rule; row++) {
        const struct field *field = field_by_id(row->field).field;
        printf("| `%s` | ", row->rule->name);
        print_test(row);
        printf(" | %s | ", profile_names[field->profile]);
        if (row->per_pcie_speed)
            fputs("the models above", stdout);
        else
            print_generations(field);
        printf(" | %s |\n", row->rule->basis);
    }
}

void print_metrics(void)
{
    print_title("GPU metrics");
    puts("Each profile holds those before it. [GPUs](gpus.md#dcgm-exporter) shows how to give one "
         "to dcgm-exporter.\n\n| Profile | Fields |\n|---|---|");
    for (enum profile profile = 0; profile < PROFILE_NONE; profile++)
        printf("| `%s` | %s |\n", profile_names[profile], profile_summaries[profile]);
    print_cardinality();
    print_thresholds();

    printf("\n## Fields\n\n| Column | Meaning |\n|---|---|\n"
           "| Name | Without `DCGM_FI_DEV_`. `#` is a link or a bin, from 0. *New* names are DCGM "
           "4.6's, for exporter %s on; the *old* one is DCGM 3's |\n"
           "| Type | The real type. A bitmask is declared as a gauge |\n"
           "| Supplied by | *AKS*: the exporter that AKS manages. *Default*: an exporter with "
           "NVIDIA's default file. *Configured*: one whose file lists it. *NVML*: the agent, with "
           "no DCGM |\n"
           "| GPUs | As nvml.h and DCGM's source claim; not tested on each |\n"
           "| Series | For each GPU |\n"
           "| Days | Suggested retention: over a year for warranty claims, three months "
           "for usage, two weeks for debugging one run |\n"
           "| Required | On a GPU that has it, its absence is a coverage gap, and the status "
           "`unknown` |\n",
           dcgm_release_format(RELEASE_OF_NEW_NAMES).text);
    for (enum profile profile = 0; profile <= PROFILE_NONE; profile++)
        print_fields(profile);
}
