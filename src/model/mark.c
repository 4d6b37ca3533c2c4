/* SPDX-License-Identifier: Apache-2.0 */
#include "model/mark.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/text.h"

static void put_text(struct mark_text *line, const char *key, const char *value)
{
    if (*value)
        text_append(line->text, sizeof line->text, " %s=%s", key, value);
}

static void put_number(struct mark_text *line, const char *key, uint32_t value)
{
    if (value)
        text_append(line->text, sizeof line->text, " %s=%u", key, value);
}

static void put_attempted(struct mark_text *line, const struct marked_attempt *attempted)
{
    for (size_t i = 0; i < ATTEMPTS_MAX && attempted[i].time_s; i++)
        text_append(line->text, sizeof line->text, "%s%s@%" PRId64,
                    i ? "," : " attempted=", repair_phase_names[attempted[i].step],
                    attempted[i].time_s);
}

struct mark_text mark_format(const struct mark *mark)
{
    struct mark_text line;
    text_format(line.text, sizeof line.text, "%s %s", mark->rule, certainty_name(mark->certain));
    put_text(&line, "drill", mark->drill);
    put_number(&line, "code", mark->code);
    put_text(&line, "remedy", remedy_names[mark->remedy]);
    put_text(&line, "from", mark->from_event ? "event" : "probe");
    put_text(&line, "state", mark->on_probation ? finding_state_names[FINDING_PROBATION] : "");
    put_text(&line, "budget", mark->approval ? approval_names[mark->approval] : "");
    put_text(&line, "boot", mark->boot);
    put_number(&line, "gpus", mark->gpus);
    put_number(&line, "relapses", mark->relapses);
    put_number(&line, "attempts", mark->attempts);
    put_attempted(&line, mark->attempted);
    put_text(&line, "tried", mark->tried ? repair_phase_names[mark->tried] : "");
    put_text(&line, "repair", mark->phase ? repair_phase_names[mark->phase] : "");
    put_text(&line, "uuid", mark->uuid);
    put_text(&line, "subject", mark->subject); /* last, because it may have spaces */
    return line;
}

static uint32_t read_number(struct span value)
{
    uint64_t number = 0;
    return span_to_number(value, &number) ? (uint32_t)MIN(number, UINT32_MAX) : 0;
}

static int read_name(struct span value, const char *const *names, int otherwise)
{
    char name[16];
    text_copy(name, sizeof name, value);
    int index = text_index(names, name);
    return index < 0 ? otherwise : index;
}

static enum repair_phase read_attempt(struct span name)
{
    enum repair_phase step = read_name(name, repair_phase_names, PHASE_NONE);
    return phase_is_attempt(step) ? step : PHASE_REBOOTING;
}

static void read_attempted(struct span list, struct marked_attempt *attempted)
{
    for (size_t i = 0; i < ATTEMPTS_MAX && !span_empty(list); i++) {
        struct span item = span_take_field(&list, ',');
        attempted[i].step = read_attempt(span_take_field(&item, '@'));
        attempted[i].time_s = read_number(item);
    }
}

static void read_word(struct span word, struct mark *mark)
{
    if (span_take(&word, "code="))
        mark->code = read_number(word);
    else if (span_take(&word, "drill="))
        text_clean(mark->drill, sizeof mark->drill, word);
    else if (span_take(&word, "remedy="))
        mark->remedy = read_name(word, remedy_names, REMEDY_INSPECT);
    else if (span_take(&word, "from="))
        mark->from_event = !span_equals(word, "probe");
    else if (span_take(&word, "state="))
        mark->on_probation = span_equals(word, finding_state_names[FINDING_PROBATION]);
    else if (span_take(&word, "budget="))
        mark->approval = read_name(word, approval_names, APPROVAL_UNASKED);
    else if (span_take(&word, "boot="))
        text_clean(mark->boot, sizeof mark->boot, word);
    else if (span_take(&word, "gpus="))
        mark->gpus = MIN(read_number(word), GPUS_MAX);
    else if (span_take(&word, "relapses="))
        mark->relapses = read_number(word);
    else if (span_take(&word, "attempts="))
        mark->attempts = read_number(word);
    else if (span_take(&word, "attempted="))
        read_attempted(word, mark->attempted);
    else if (span_take(&word, "tried="))
        mark->tried = read_attempt(word);
    else if (span_take(&word, "repair="))
        mark->phase = read_name(word, repair_phase_names, PHASE_NONE);
    else if (span_take(&word, "uuid="))
        text_clean(mark->uuid, sizeof mark->uuid, word);
}

bool mark_parse(struct span line, struct mark *out)
{
    /* For a missing word, use the default that makes the finding hardest to clear. */
    struct mark mark = {.from_event = true, .remedy = REMEDY_INSPECT};
    line = span_trim(line);
    text_clean(mark.rule, sizeof mark.rule, span_take_field(&line, ' '));
    struct span certainty = span_take_field(&line, ' ');
    mark.certain = span_equals(certainty, certainty_name(true));

    while (!span_empty(line) && !span_take(&line, "subject="))
        read_word(span_take_field(&line, ' '), &mark);
    text_clean(mark.subject, sizeof mark.subject, line);

    bool named = !mark.rule[strspn(mark.rule, "abcdefghijklmnopqrstuvwxyz0123456789.-_")];
    if (!named || !mark.subject[0] || !span_equals(certainty, certainty_name(mark.certain)))
        return false;
    *out = mark;
    return true;
}
