/* SPDX-License-Identifier: Apache-2.0 */
#include "slurm/reason.h"

#include <stdio.h>

#include "base/mem.h"
#include "judge/budget/mark_import.h"
#include "judge/findings.h"
#include "slurm/own_reasons.h"

#define REPORT_PREFIX "; Slurm reported: "

/* Slurm keeps 5,000 bytes. */
enum {
    MARKS_MAX = 11,
    REPORT_MAX = 200,
};

/* Replaces semicolons, which separate the marks, and quotes, which scontrol removes. */
static void put_text(FILE *out, const char *text)
{
    for (; *text; text++)
        fputc(strchr(";\"", *text) ? ',' : *text, out);
}

char *reason_make(const struct node_state *state, const struct policy *policy, const char *boot_id,
                  const char *pending)
{
    size_t count = 0, length = 0;
    AUTO_FREE const struct fault **faults = mark_import_list(state, pending, &count);
    if (!count)
        return NULL;

    char *reason = NULL;
    FILE *out = xcheck(open_memstream(&reason, &length));
    fputs(REASON_PREFIX, out);
    for (size_t i = 0, written = 0; i < count; i++) {
        /* Keep half of the space for one mark of each rule, because the budget counts by rule. */
        bool new_rule = i == 0 || strcmp(faults[i]->key.rule, faults[i - 1]->key.rule) != 0;
        if (written >= MARKS_MAX / 2 && (!new_rule || written >= MARKS_MAX))
            continue;
        struct mark mark = mark_import_make(state, faults[i], boot_id);
        if (!fault_acts(faults[i]) ||
            (mark.approval != APPROVAL_GRANTED && strcmp(mark.rule, pending) == 0))
            mark.approval = APPROVAL_UNASKED;
        put_text(out, mark_format(&mark).text);
        fputs("; ", out);
        written++;
    }
    AUTO(finding_clear) struct finding first = finding_make(state, policy, faults[0]);
    put_text(out, first.summary);
    fclose(out);
    return reason;
}

struct span reason_report(const char *reason)
{
    struct span text = {reason, own_reason_appended(reason)};
    bool has_report = reason_is_sickbay(reason) ? span_take_through(&text, REPORT_PREFIX)
                                                : own_reason_find(reason) != OWN_REASON_NONE;
    return span_trim(span_head(text, has_report ? REPORT_MAX : 0));
}

char *reason_add_report(const char *reason, const char *shown)
{
    AUTO_FREE char *report = xasprintf("%.*s", SPAN_ARGS(reason_report(shown)));
    char *joined = NULL;
    size_t length = 0;
    FILE *out = xcheck(open_memstream(&joined, &length));
    fprintf(out, "%s%s", reason, *report ? REPORT_PREFIX : "");
    put_text(out, report);
    fclose(out);
    return joined;
}

bool reason_is_sickbay(const char *reason)
{
    return span_starts(span_of(reason), REASON_PREFIX);
}

struct mark reason_first_mark(const char *reason)
{
    AUTO_FREE char *marks = reason_marks(reason);
    struct span lines = span_of(marks);
    struct mark mark = {0};
    mark_parse(span_take_field(&lines, '\n'), &mark);
    return mark;
}

bool reason_shows_reboot(const char *reason)
{
    struct mark mark = reason_first_mark(reason);
    return mark.phase == PHASE_REBOOTING || mark.tried == PHASE_REBOOTING;
}

struct fault_key reason_cause(const char *reason)
{
    AUTO_FREE char *marks = reason_marks(reason);
    return mark_import_first_key(span_of(marks));
}

/* A reason that was written by hand may have only a rule and a certainty. */
char *reason_marks(const char *reason)
{
    char *lines = NULL;
    size_t length = 0;
    FILE *out = xcheck(open_memstream(&lines, &length));
    struct span rest = span_of(reason_is_sickbay(reason) ? reason + strlen(REASON_PREFIX) : "");
    for (bool first = true; !span_empty(rest); first = false) {
        struct span part = span_trim(span_take_field(&rest, ';'));
        if (span_find(part, " subject="))
            fprintf(out, "%.*s\n", SPAN_ARGS(part));
        else if (first)
            fprintf(out, "%.*s budget=granted subject=node\n", SPAN_ARGS(part));
    }
    fclose(out);
    return lines;
}
