/* SPDX-License-Identifier: Apache-2.0 */
/* Prints the field rules and the coverage checks as Prometheus alerts on an exporter's series. */
#include <ctype.h>
#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "dcgm/show_profile.h"
#include "judge/nvidia/xid.h"

/* The labels that identify a GPU. MIG instances, pods and jobs repeat its series with more
 * labels. */
#define GPU "(cluster, instance, node, Hostname, hostname, gpu, UUID, modelName)"
#define EXPORTER_UP "up{job=~\".*dcgm.*\"}"
#define HOST "{{ or $labels.node $labels.hostname $labels.Hostname $labels.instance }}"
#define HOST_AND_GPU HOST ", GPU {{ $labels.gpu }}"

/* These match model names in the same way as gpu_model_recognise(). */
#define BEFORE_WORD "(?i)(.*[ _-])?("
#define AFTER_WORD ")([ _-].*)?"
#define NOT_VIRTUAL "modelName!~\"" BEFORE_WORD "grid" AFTER_WORD "|.*-[0-9]+[abcq]\""

/* DCGM's blank ("no value") codes: four from BLANK_INT32, four from BLANK_DOUBLE and four at
 * 2^63. */
#define BLANK_INT32 "2147483632"
#define LAST_BLANK_INT32 "2147483635"
#define BLANK_DOUBLE "140737488355328"

#define LINE "          " /* the indent of an expression */

struct page {
    FILE *out;
    const struct exporter_plan *plan;
    bool unhealthy_xids[ERROR_CODE_MAX + 1];
};

struct promql {
    char text[1024];
};

struct alert {
    const char *name, *wait;
    const struct rule *rule;
    const char *field; /* may be NULL */
    const char *subject, *summary, *description;
};

static const char *name_of(const struct page *page, unsigned id)
{
    return exporter_plan_name(page->plan, field_by_id(id).field);
}

static bool is_supplied(const struct page *page, unsigned id)
{
    return !exporter_plan_missing(page->plan, field_by_id(id).field);
}

static void begin_alert(const struct page *page, const struct alert *alert)
{
    fprintf(page->out, "\n      - alert: %s\n        expr: |\n", alert->name);
}

/* The text comes from our tables and is printable, so only quotes and backslashes need escaping. */
static void put_quoted(FILE *out, const char *text)
{
    for (; *text; text++)
        fprintf(out, "%s%c", *text == '"' || *text == '\\' ? "\\" : "", *text);
}

static void end_alert(const struct page *page, const struct alert *alert)
{
    FILE *out = page->out;
    enum status status = alert->rule->status;
    if (alert->wait)
        fprintf(out, "        for: %s\n", alert->wait);
    fprintf(out, "        labels: {severity: %s, status: %s, rule: %s%s%s}\n",
            status == STATUS_UNHEALTHY ? "critical" : "warning", status_names[status],
            alert->rule->name, alert->field ? ", field: " : "", alert->field ? alert->field : "");
    fprintf(out, "        annotations:\n          summary: \"%s: ", alert->subject);
    put_quoted(out, alert->summary);
    fputs("\"\n          description: \"", out);
    put_quoted(out, alert->description);
    fputs("\"\n", out);
}

/* A query for the field's samples without blank values. `suffix` may have matchers and an
 * offset. */
static struct promql readings(const struct page *page, unsigned id, const char *suffix)
{
    struct promql query;
    AUTO_FREE char *series = xasprintf("%s%s", name_of(page, id), suffix);
    /* A real counter can grow past the 32-bit blank values. */
    if (field_by_id(id).field->kind == KIND_COUNTER)
        text_format(query.text, sizeof query.text,
                    "%s < " BLANK_DOUBLE " unless %s >= " BLANK_INT32 " <= " LAST_BLANK_INT32,
                    series, series);
    else
        text_format(query.text, sizeof query.text, "%s < " BLANK_INT32, series);
    return query;
}

static void put_value(const struct page *page, const char *before, unsigned id, const char *suffix)
{
    fprintf(page->out, LINE "%smax by " GPU " (\n" LINE "  %s\n" LINE ")", before,
            readings(page, id, suffix).text);
}

/* Returns label matchers for each nvidia_models[i] where chosen[i] is true. */
static struct promql match_models(const bool *chosen)
{
    struct promql words = {""}, matchers;
    for (size_t i = 0; nvidia_models[i].name; i++)
        if (chosen[i] && !nvidia_models[i].words)
            text_append(words.text, sizeof words.text, "%s%s", *words.text ? "|" : "",
                        nvidia_models[i].name);
    text_format(matchers.text, sizeof matchers.text,
                "modelName=~\"" BEFORE_WORD "%s" AFTER_WORD "\", " NOT_VIRTUAL, words.text);
    return matchers;
}

static bool *new_model_flags(void)
{
    size_t count = 0;
    while (nvidia_models[count].name)
        count++;
    return xcalloc(count, sizeof(bool));
}

static void put_comparison(const struct page *page, const struct field_rule *row)
{
    static const char *const signs[] = {
        [TEST_ABOVE] = ">", [TEST_BELOW] = "<", [TEST_EQUALS] = "=="};
    put_value(page, "", row->field, "");
    if (row->plus_field) {
        fputc('\n', page->out);
        put_value(page, "+ ", row->plus_field, "");
    }
    fprintf(page->out, " %s %.15g\n", signs[row->test], row->limit);
}

/* PromQL has no bitwise AND, but x % 2b >= b is true exactly when bit b is set. */
static void put_bits(const struct page *page, const struct field_rule *row)
{
    const char *joint = "";
    fputs(LINE "group by " GPU " (\n", page->out);
    for (unsigned bit = 1; bit <= (unsigned)row->limit; bit *= 2) {
        if (!((unsigned)row->limit & bit))
            continue;
        fprintf(page->out, LINE "  %s(%s) %% %u >= %u\n", joint,
                readings(page, row->field, "").text, 2 * bit, bit);
        joint = "or ";
    }
    fputs(LINE ")\n", page->out);
}

/* This subtracts two samples, so a real reset gives a negative result. increase() is not used: it
 * loses a counter when the pod changes, treats the end of a blank as a reset, and extrapolates. */
static void put_growth(const struct page *page, const struct field_rule *row, const char *joint,
                       const char *matchers, double limit)
{
    AUTO_FREE char *before = xasprintf(" offset %s", duration_format(row->window_ms).text);
    put_value(page, joint, row->field, "");
    fputc('\n', page->out);
    put_value(page, "- ", row->field, before);
    fprintf(page->out, " > %.9g\n", limit * (double)row->window_ms / SECOND_MS);
    if (matchers)
        fprintf(page->out, LINE "and on (UUID) %s{%s}\n", name_of(page, row->field), matchers);
}

/* Writes one term for each group of models that have the same limit. */
static void put_rate(const struct page *page, const struct field_rule *row)
{
    if (!isnan(field_rule_limit(row, NULL))) {
        put_growth(page, row, "", NULL, row->limit);
        return;
    }
    AUTO_FREE bool *done = new_model_flags();
    for (size_t first = 0; nvidia_models[first].name; first++) {
        if (done[first])
            continue;
        AUTO_FREE bool *same_limit = new_model_flags();
        double limit = field_rule_limit(row, &nvidia_models[first]);
        for (size_t i = first; nvidia_models[i].name; i++)
            if (field_rule_limit(row, &nvidia_models[i]) == limit)
                same_limit[i] = done[i] = true;
        put_growth(page, row, first ? "or " : "", match_models(same_limit).text, limit);
    }
}

/* The field keeps its code long after the GPU has recovered, so only a new code counts. */
static void put_xids(const struct page *page, const struct field_rule *row)
{
    const char *name = name_of(page, row->field), *joint = "";
    fputs(LINE "count_values by " GPU " (\"xid\",\n", page->out);
    for (unsigned code = 1; code <= ERROR_CODE_MAX; code++) {
        if (!page->unhealthy_xids[code])
            continue;
        unsigned first = code;
        while (code < ERROR_CODE_MAX && page->unhealthy_xids[code + 1])
            code++;
        if (first == code)
            fprintf(page->out, LINE "  %s%s == %u\n", joint, name, code);
        else
            fprintf(page->out, LINE "  %s%s >= %u <= %u\n", joint, name, first, code);
        joint = "or ";
    }
    fprintf(page->out,
            LINE ")\n" LINE "unless on (UUID, xid)\n" LINE
                 "count_values by (UUID) (\"xid\", last_over_time(%s[10m] offset 1h))\n",
            name);
}

/* Returns "GPURemapFailed" for "gpu.remap-failed". */
static struct phrase alert_name(const struct rule *rule)
{
    struct phrase name = {"GPU"};
    struct span rest = span_of(rule->name);
    span_take_field(&rest, '.');
    while (!span_empty(rest)) {
        struct span word = span_take_field(&rest, '-');
        char initial = (char)toupper(*word.at++);
        text_append(name.text, sizeof name.text, "%c%.*s", initial, SPAN_ARGS(word));
    }
    return name;
}

static void show_rule_alert(const struct page *page, const struct field_rule *row)
{
    static void (*const put_test[])(const struct page *, const struct field_rule *) = {
        [TEST_ABOVE] = put_comparison,  [TEST_BELOW] = put_comparison,
        [TEST_EQUALS] = put_comparison, [TEST_BITS] = put_bits,
        [TEST_RATE] = put_rate,         [TEST_ERROR_CODE] = put_xids,
    };
    if (row->test == TEST_ERROR_CODE && !memchr(page->unhealthy_xids, true, ERROR_CODE_MAX + 1))
        return;

    struct phrase name = alert_name(row->rule);
    struct time_text wait = duration_format(row->window_ms);
    struct alert alert = {
        .name = name.text,
        .wait = row->window_ms && row->test != TEST_RATE ? wait.text : NULL,
        .rule = row->rule,
        .field = name_of(page, row->field),
        .subject =
            row->test == TEST_ERROR_CODE ? HOST_AND_GPU ", Xid {{ $labels.xid }}" : HOST_AND_GPU,
        .summary = row->rule->summary,
        .description = row->rule->next_step,
    };
    begin_alert(page, &alert);
    put_test[row->test](page, row);
    end_alert(page, &alert);
}

/* A matcher for series that show that a GPU exists. It has several, because any may be missing. */
static struct promql match_presence(const struct page *page, bool in_either_exporter)
{
    static const unsigned signs[] = {FIELD_SM_CLOCK, FIELD_GPU_TEMP, FIELD_POWER_USAGE,
                                     FIELD_FB_USED};
    struct promql matcher = {"__name__=~\""};
    for (size_t i = 0; i < ARRAY_LEN(signs); i++)
        text_append(matcher.text, sizeof matcher.text, "%s%s", i ? "|" : "",
                    name_of(page, signs[i]));
    if (in_either_exporter && page->plan->beside_aks && is_supplied(page, FIELD_PCIE_WIDTH))
        text_append(matcher.text, sizeof matcher.text, "|%s", name_of(page, FIELD_PCIE_WIDTH));
    text_append(matcher.text, sizeof matcher.text, "\"");
    return matcher;
}

static void show_missing_field_alert(const struct page *page, const struct field *field)
{
    struct alert alert = {"GPUMetricMissing",
                          "5m",
                          &rules[RULE_GPU_COVERAGE],
                          exporter_plan_name(page->plan, field),
                          HOST_AND_GPU,
                          rules[RULE_GPU_COVERAGE].summary,
                          "Its health is unknown. Check the exporter's file with sickbay profile "
                          "lint."};
    AUTO_FREE bool *has_field = new_model_flags();
    for (size_t i = 0; nvidia_models[i].name; i++)
        has_field[i] = field_fits(field, &nvidia_models[i]);
    struct promql models = match_models(has_field);
    bool not_with_mig = field->flags & FIELD_NOT_PARTITIONED;

    begin_alert(page, &alert);
    fprintf(page->out, LINE "group by " GPU " ({\n" LINE "  %s,\n" LINE "  %s%s\n" LINE "})\n",
            match_presence(page, false).text, field_fits(field, NULL) ? NOT_VIRTUAL : models.text,
            not_with_mig ? ", GPU_I_ID=\"\"" : "");
    fprintf(page->out, LINE "unless on (UUID) (%s)\n", readings(page, field->ids[0], "").text);
    if (not_with_mig && is_supplied(page, FIELD_PARTITION_MODE))
        fprintf(page->out, LINE "unless on (UUID) %s == 1\n", name_of(page, FIELD_PARTITION_MODE));
    if ((field->flags & FIELD_NEEDS_ECC) && is_supplied(page, FIELD_ECC_MODE))
        fprintf(page->out, LINE "unless on (UUID) %s == 0\n", name_of(page, FIELD_ECC_MODE));
    end_alert(page, &alert);
}

static const struct {
    struct alert alert;
    const char *expression; /* an "@" is replaced by match_presence() */
} no_data_alerts[] = {
    {{"GPUMetricsVanished", "5m", .subject = HOST_AND_GPU,
      .summary = "the exporter no longer reports this GPU",
      .description = "Its health is unknown. Look for Xids in dmesg."},
     "group by " GPU " (\n  last_over_time({@}[6h])\n)\n"
     "unless on (UUID) {@}\n"
     "and on (instance) up == 1"},
    {{"GPUMetricsAbsent", "5m", .subject = "{{ or $labels.instance `Prometheus` }}",
      .summary = "no GPU is reported",
      .description =
          "Health is unknown. Check the exporter's log, and that Prometheus scrapes it."},
     EXPORTER_UP " == 1\nunless on (job, instance) {@}\nor absent({@})\nunless on () " EXPORTER_UP},
    {{"GPUExporterDown", "2m", .subject = HOST, .summary = "the exporter does not respond",
      .description =
          "This is not a hardware fault, but the GPUs' health is unknown. Check the exporter."},
     EXPORTER_UP " == 0\nor up == 0 and on (job, instance) last_over_time({@}[6h])"},
};

static void show_no_data_alert(const struct page *page, struct alert alert, const char *expression)
{
    alert.rule = &rules[RULE_GPU_COVERAGE];
    begin_alert(page, &alert);
    for (struct span lines = span_of(expression); !span_empty(lines);) {
        struct span line = span_take_field(&lines, '\n'), head = span_take_field(&line, '@');
        fprintf(page->out, LINE "%.*s%s%.*s\n", SPAN_ARGS(head),
                span_empty(line) ? "" : match_presence(page, true).text, SPAN_ARGS(line));
    }
    end_alert(page, &alert);
}

void show_alerts(FILE *out, const struct exporter_plan *plan, const struct policy *policy)
{
    struct page page = {out, plan};
    for (uint32_t code = 1; code <= ERROR_CODE_MAX; code++)
        page.unhealthy_xids[code] = xid_code_verdict(policy, code).status == STATUS_UNHEALTHY;

    fprintf(out,
            "# Written by sickbay profile render: %s.\n"
            "# Scrape at least once a minute, in a job whose name has \"dcgm\" in it.\n"
            "# Comparisons with " BLANK_INT32 " and above leave out DCGM's blank values.\n",
            exporter_plan_title(plan).text);

    fputs("groups:\n  - name: sickbay-gpu-faults\n    rules:", out);
    for (const struct field_rule *row = nvidia_field_rules; row->rule; row++)
        if (!exporter_plan_support(plan, row, NULL).missing)
            show_rule_alert(&page, row);

    fputs("\n  - name: sickbay-gpu-coverage\n    rules:", out);
    for (const struct field *field = nvidia_fields; field->name; field++)
        if ((field->flags & FIELD_REQUIRED) && !exporter_plan_missing(plan, field))
            show_missing_field_alert(&page, field);
    for (size_t i = 0; i < ARRAY_LEN(no_data_alerts); i++)
        show_no_data_alert(&page, no_data_alerts[i].alert, no_data_alerts[i].expression);
}
