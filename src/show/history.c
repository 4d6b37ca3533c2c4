/* SPDX-License-Identifier: Apache-2.0 */
#include "show/history.h"

#include "base/json_path.h"
#include "base/text.h"

struct shown {
    char text[1024];
};

static struct shown clean(const json_t *value)
{
    struct shown shown;
    const char *text = json_string_value(value);
    text_clean(shown.text, sizeof shown.text, span_of(text ? text : "not known"));
    return shown;
}

#define TEXT(object, key) clean(json_object_get(object, key)).text

void show_events(FILE *out, const json_t *events, const char *indent)
{
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i);
        fprintf(out, "%s%.19sZ  %-17s  %s\n", indent, TEXT(event, "datetime"),
                TEXT(event, "event-type"), TEXT(event, "message"));
    }
}

static void show_advice(FILE *out, const json_t *finding)
{
    fprintf(out, "  Basis:     %s\n", TEXT(finding, "basis"));
    fprintf(out, "  Next:      %s\n", TEXT(finding, "next_step"));
    fprintf(out, "  Clears:    %s\n", TEXT(finding, "clears"));
}

static void show_list(FILE *out, const char *title, const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        fprintf(out, "  %-11s%s\n", i ? "" : title, clean(json_array_get(list, i)).text);
}

static void show_finding(FILE *out, const json_t *finding)
{
    json_int_t count = json_path_integer(finding, "count");
    const char *certainty =
        json_is_true(json_object_get(finding, "certain")) ? ", certain" : ", inferred";

    fprintf(out, "\n%s\n  %s\n", TEXT(finding, "id"), TEXT(finding, "summary"));
    fprintf(out, "  Verdict:   %s%s%s; %s; remedy %s\n", TEXT(finding, "status"),
            strcmp(TEXT(finding, "status"), "unhealthy") == 0 ? certainty : "",
            json_is_true(json_object_get(finding, "held_back")) ? ", held back" : "",
            TEXT(finding, "state"), TEXT(finding, "remedy"));
    fprintf(out, "  Seen:      %lld time%s; first %s, last %s\n", count, plural((uint64_t)count),
            TEXT(finding, "first_seen"), TEXT(finding, "last_seen"));
    show_list(out, "Evidence:", json_object_get(finding, "evidence"));
    show_list(out, "Pods:", json_object_get(finding, "pods"));
    fprintf(out, "  Rule:      %s\n", TEXT(finding, "rule"));
    show_advice(out, finding);
}

static void show_repair(FILE *out, const json_t *repair)
{
    const json_t *attempts = json_object_get(repair, "attempts");
    if (repair && strcmp(TEXT(repair, "phase"), "none") != 0)
        fprintf(out, "\nRepair: %s\n", TEXT(repair, "phase"));
    if (json_object_get(repair, "waiting"))
        fprintf(out, "  %s\n", TEXT(repair, "waiting"));
    if (json_array_size(attempts))
        fputs("\nRepairs in the last 7 days:\n", out);
    for (size_t i = 0; i < json_array_size(attempts); i++) {
        const json_t *attempt = json_array_get(attempts, i);
        fprintf(out, "  %s  %s%s for %s\n", TEXT(attempt, "time"), TEXT(attempt, "step"),
                json_is_true(json_object_get(attempt, "failed")) ? ", which failed," : "",
                TEXT(attempt, "cause"));
    }
}

void show_explanation(FILE *out, const json_t *explanation)
{
    const json_t *findings = json_object_get(explanation, "findings");
    const json_t *silences = json_object_get(explanation, "silences");
    const json_t *events = json_object_get(explanation, "events");
    const json_t *rule = json_object_get(explanation, "rule");
    json_int_t relapses = json_path_integer(explanation, "relapses");

    fprintf(out, "%s: %s", TEXT(explanation, "node"), TEXT(explanation, "status"));
    if (relapses)
        fprintf(out, ", after %lld relapse%s", relapses, plural((uint64_t)relapses));
    fputs(json_array_size(findings) ? "\n" : "; no finding to explain\n", out);
    for (size_t i = 0; i < json_array_size(silences); i++)
        fprintf(out, "  %s is silenced until %s\n", TEXT(json_array_get(silences, i), "target"),
                TEXT(json_array_get(silences, i), "until"));

    for (size_t i = 0; i < json_array_size(findings); i++)
        show_finding(out, json_array_get(findings, i));
    if (rule && !json_array_size(findings)) {
        fprintf(out, "\nThe rule %s: %s\n", TEXT(rule, "rule"), TEXT(rule, "summary"));
        show_advice(out, rule);
    }
    show_repair(out, json_object_get(explanation, "repair"));
    if (json_array_size(events))
        fputs("\nLatest events and actions:\n", out);
    show_events(out, events, "  ");
}
