/* SPDX-License-Identifier: Apache-2.0 */
#include "slurm/reason.h"

#include <stdio.h>

#include "base/mem.h"
#include "judge/budget/mark_import.h"
#include "judge/findings.h"

enum {
    MARKS_MAX = 11 /* Slurm keeps 5,000 bytes */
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

bool reason_is_sickbay(const char *reason)
{
    return span_starts(span_of(reason), REASON_PREFIX);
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
