/* SPDX-License-Identifier: Apache-2.0 */
/* cmd_profile: the commands that show the profiles of GPU metrics, write files for dcgm-exporter
 * and Prometheus, and check such files. */
#include <errno.h>

#include "base/file.h"
#include "base/json_path.h"
#include "base/text.h"
#include "cmdline/command.h"
#include "dcgm/lint.h"
#include "dcgm/show_profile.h"
#include "show/json.h"

#define EXPORTER_PLAN_OPTIONS                                                               \
    (OPTION_BIT(OPTION_GPU) | OPTION_BIT(OPTION_EXPORTER) | OPTION_BIT(OPTION_BESIDE_AKS) | \
     CONFIG_OPTIONS)
#define PROFILE_CHOICES "baseline, extended-health or deep-diagnostics"

enum {
    COUNTED_GPUS_MAX = 1000000,
};

/* The choose functions leave the plan unchanged if `name` is NULL. */
static int choose_profile(struct exporter_plan *plan, const char *name, struct error *err)
{
    int profile = name ? text_index(profile_names, name) : (int)plan->profile;
    if (name && (profile < 0 || profile >= PROFILE_NONE))
        return error_set(err, -EINVAL, "\"%.40s\" is not a profile; choose " PROFILE_CHOICES, name);
    plan->profile = profile;
    return 0;
}

static int choose_model(struct exporter_plan *plan, const char *name, struct error *err)
{
    if (!name || (plan->model = gpu_model_find(name)) || (plan->model = gpu_model_recognise(name)))
        return 0;
    error_write(err, "--gpu %.40s: choose one of", name);
    for (const struct gpu_model *model = nvidia_models; model->name; model++)
        text_append(err->text, sizeof err->text, " %s", model->name);
    return -EINVAL;
}

static int choose_release(struct exporter_plan *plan, const char *name, struct error *err)
{
    if (name && !dcgm_release_parse(name, &plan->release))
        return error_set(err, -EINVAL,
                         "--exporter %.40s: give a release such as 4.8.2, or a tag such as "
                         "4.5.3-4.8.2",
                         name);
    if (plan->release < RELEASE_OLDEST)
        return error_set(err, -EINVAL, "--exporter %.40s: releases before %s are not supported",
                         name, dcgm_release_format(RELEASE_OLDEST).text);
    return 0;
}

static int run_show(const struct call *call, struct exporter_plan *plan, const char *name)
{
    const struct options *options = call->options;
    const char *typed = options->values[OPTION_GPUS];
    uint64_t gpus = 1;
    struct error err;
    if (typed && (!span_to_number(span_of(typed), &gpus) || !gpus || gpus > COUNTED_GPUS_MAX))
        return fail_with(options, "--gpus %.40s: give a number from 1 to %d", typed,
                         COUNTED_GPUS_MAX);
    if (choose_profile(plan, name, &err) < 0)
        return fail(options, &err);

    if (options->json)
        show_json(stdout, name ? profile_json(plan, gpus) : profiles_json(*plan, gpus));
    else if (name)
        show_profile(stdout, plan, gpus);
    else
        show_profiles(stdout, *plan, gpus);
    return EXIT_OK;
}

/* Prints a line for each field that the model has but the exporter release cannot supply. */
static void show_counters_dropped(FILE *out, const char *prefix, const struct exporter_plan *plan)
{
    for (const struct field *field = nvidia_fields; field->name; field++) {
        enum missing missing = exporter_plan_missing(plan, field);
        if (missing == MISSING_LIMIT || missing == MISSING_RELEASE)
            fprintf(out, "%s%s\n", prefix, exporter_plan_explain(plan, field, missing).text);
    }
}

/* Prints the plan as dcgm-exporter's counters file. */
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

static void show_counters(FILE *out, const struct exporter_plan *plan)
{
    show_indented(out, plan, "");
}

static void show_counters_configmap(FILE *out, const struct exporter_plan *plan)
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

static void show_counters_helm(FILE *out, const struct exporter_plan *plan)
{
    fputs("# Values for NVIDIA's dcgm-exporter chart.\ncustomMetrics: |\n", out);
    show_indented(out, plan, "  ");
}

static int run_render(const struct call *call, struct exporter_plan *plan, const char *name)
{
    static const char *const formats[] = {"csv", "configmap", "helm", "prometheus", NULL};
    static void (*const writers[])(FILE *, const struct exporter_plan *) = {
        show_counters, show_counters_configmap, show_counters_helm, NULL};
    const struct options *options = call->options;
    const char *typed = options->values[OPTION_FILE_FORMAT];
    int format = typed ? text_index(formats, typed) : 0;
    struct error err;
    if (format < 0)
        return fail_with(options, "--format %.40s: choose csv, configmap, helm or prometheus",
                         typed);
    if (!name)
        return fail_with(options, "profile render needs " PROFILE_CHOICES);
    if (choose_profile(plan, name, &err) < 0)
        return fail(options, &err);

    if (!writers[format]) {
        show_alerts(stdout, plan, &call->config->policy);
        return EXIT_OK;
    }
    if (!exporter_plan_field_count(plan))
        return fail_with(options, "AKS's exporter already supplies all of %s", name);
    writers[format](stdout, plan);
    show_counters_dropped(stderr, "sickbay: ", plan);
    return EXIT_OK;
}

static void print_lint(const struct lint *lint, const char *title, const json_t *supports)
{
    for (size_t i = 0; i < json_array_size(lint->problems); i++) {
        const json_t *problem = json_array_get(lint->problems, i);
        json_int_t line = json_path_integer(problem, "line");
        fputs(title, stdout);
        if (line)
            printf(": line %" JSON_INTEGER_FORMAT, line);
        printf(": %s: %s\n", json_path_text(problem, "severity"),
               json_path_text(problem, "message"));
    }
    printf("%s: %s for dcgm-exporter %s, with %zu%s error%s and %zu warning%s\n", title,
           lint->errors ? "invalid" : "valid", dcgm_release_format(lint->plan.release).text,
           lint->errors, lint_is_full(lint) ? " or more" : "", plural(lint->errors), lint->warnings,
           plural(lint->warnings));
    show_rule_supports(stdout, supports, false);
}

static int run_lint(const struct call *call, struct exporter_plan *plan, const char *path)
{
    const struct options *options = call->options;
    AUTO_FREE char *text = NULL;
    size_t length = 0;
    struct error err;
    if (!path)
        return fail_with(options, "profile lint needs a file, or - for standard input");
    if (choose_profile(plan, options->values[OPTION_PROFILE], &err) < 0 ||
        file_read(path, LINT_FILE_MAX, &text, &length, &err) < 0)
        return fail(options, &err);

    AUTO(lint_clear) struct lint lint = lint_file(plan, path, (struct span){text, text + length});
    json_auto_t *supports =
        lint.listed_at ? rule_supports_json(plan, lint.listed_at) : json_array();
    char title[512];
    text_clean(title, sizeof title, span_of(file_title(path)));
    if (options->json)
        show_json(stdout, json_pack("{ss sb ss sO sO}", "file", title, "valid", !lint.errors,
                                    "exporter", dcgm_release_format(plan->release).text, "problems",
                                    lint.problems, "rules", supports));
    else
        print_lint(&lint, title, supports);
    return lint.errors ? EXIT_INVALID : EXIT_OK;
}

static const struct action {
    const char *name;
    uint64_t options; /* besides EXPORTER_PLAN_OPTIONS */
    int (*run)(const struct call *call, struct exporter_plan *plan, const char *operand);
} actions[] = {
    {"show", OPTION_BIT(OPTION_JSON) | OPTION_BIT(OPTION_GPUS), run_show},
    {"render", OPTION_BIT(OPTION_FILE_FORMAT), run_render},
    {"lint", OPTION_BIT(OPTION_JSON) | OPTION_BIT(OPTION_PROFILE), run_lint},
};

static int run_action(const struct call *call, const struct action *action)
{
    const struct options *options = call->options;
    AUTO_FREE char *title = xasprintf("profile %s", action->name);
    struct exporter_plan plan = {PROFILE_NONE, NULL, RELEASE_OF_AKS,
                                 option_given(options, OPTION_BESIDE_AKS)};
    struct error err;
    if (options_restrict(options, EXPORTER_PLAN_OPTIONS | action->options, title, &err) < 0 ||
        choose_model(&plan, options->values[OPTION_GPU], &err) < 0 ||
        choose_release(&plan, options->values[OPTION_EXPORTER], &err) < 0)
        return fail(options, &err);
    return action->run(call, &plan, call->count > 1 ? call->operands[1] : NULL);
}

static int run_profile(const struct call *call)
{
    for (size_t i = 0; call->count && i < ARRAY_LEN(actions); i++)
        if (strcmp(call->operands[0], actions[i].name) == 0)
            return run_action(call, &actions[i]);
    return fail_with(call->options,
                     "profile needs show, render or lint; see sickbay profile --help");
}

const struct command profile_command = {
    .name = "profile",
    .operands = "show|render|lint",
    .group = GROUP_CONNECT,
    .summary = "choose GPU metrics, and write or check dcgm-exporter's files",
    .help = "A profile is a named set of GPU metrics.\n\n"
            "  show [NAME]   show a profile's fields, series and rules, or list the profiles\n"
            "  render NAME   write a counters file for dcgm-exporter, or Prometheus rules\n"
            "  lint FILE     check a counters file or Prometheus rules, of up to 1 MiB\n\n"
            "NAME is " PROFILE_CHOICES ".\n\n"
            "Exit status of lint: 0 valid, 1 invalid, 3 bad usage or an unreadable file.",
    .examples = {"sickbay profile render extended-health --gpu h100 > counters.csv",
                 "sickbay profile lint counters.csv --gpu h100"},
    .options = EXPORTER_PLAN_OPTIONS | OPTION_BIT(OPTION_JSON) | OPTION_BIT(OPTION_GPUS) |
               OPTION_BIT(OPTION_FILE_FORMAT) | OPTION_BIT(OPTION_PROFILE),
    .operands_max = 2,
    .run = run_profile,
};
