/* SPDX-License-Identifier: Apache-2.0 */
#include "read/kernel/log_skip.h"

/* A priority comes first, and its digits say who wrote the line. */
enum {
    PRIORITY_LENGTH = 3
};

static struct skim_tag *tag_for(struct skim *skim, const char *at)
{
    uint32_t start = 0;
    memcpy(&start, at, sizeof start);
    return &skim->tags[(start * 2654435761U >> 16) % SKIM_TAGS];
}

/* Whether the wrapper is sure to end where `message` starts, whatever came before. */
static inline bool is_plain(struct span message, bool has_host)
{
    if (!is_letter(span_peek(message, 0)) || span_starts(message, "message r") ||
        span_starts(message, "kernel:"))
        return false;
    if (has_host)
        return true;
    span_take_field(&message, ' '); /* it could be a host */
    return !span_starts(message, "kernel:") && !is_blank(span_peek(message, 0));
}

static void learn(struct skim *skim, const struct transcript *transcript, struct span text)
{
    const struct log_line *line = &transcript->line;
    bool has_host = !span_empty(line->host);
    if (!transcript->line_is_typical ||
        (line->kind == LINE_KERNEL && !is_plain(line->message, has_host)))
        return;

    struct span before = {text.at, has_host ? line->host.at : text.at};
    struct span tag = {has_host ? line->host.end : text.at, line->message.at};
    if (span_len(before) > SHAPE_SIZE || span_len(tag) > SHAPE_SIZE)
        return;
    if (has_host != skim->has_host || span_len(before) != skim->before_host.length ||
        !shape_fits(&skim->before_host, text)) {
        skim->has_host = has_host;
        shape_learn(&skim->before_host, before, PRIORITY_LENGTH);
        for (size_t i = 0; i < SKIM_TAGS; i++)
            skim->tags[i].kind = LINE_BARE;
    }

    struct skim_tag *learnt = tag_for(skim, tag.at);
    shape_learn(&learnt->shape, tag, has_host ? 0 : PRIORITY_LENGTH);
    learnt->kind = line->kind;
    learnt->seconds_length = span_len(line->uptime_seconds);
    learnt->seconds_at = learnt->seconds_length ? (size_t)(line->uptime_seconds.at - tag.at) : 0;
}

static inline bool pass_over(struct skim *skim, struct transcript *transcript, struct span text)
{
    struct host *host = transcript->above_host;
    if (!transcript->line_is_typical || !shape_fits(&skim->before_host, text))
        return false;
    text.at += skim->before_host.length;

    if (skim->has_host != !span_empty(transcript->line.host))
        return false;
    if (skim->has_host) {
        struct span name = {text.at, text.at + span_len(host->spelling)};
        if (span_peek(text, span_len(name)) != ' ' || name.end[-1] != host->spelling.end[-1] ||
            memcmp(name.at, host->name, span_len(name)) != 0) {
            name = span_take_field(&(struct span){text.at, text.end}, ' ');
            host = map_get(&transcript->context->hosts.by_spelling, name);
        }
        if (!host || host->telling != transcript->telling)
            return false;
        text.at = name.end;
    }

    const struct skim_tag *tag = tag_for(skim, text.at);
    if (tag->kind == LINE_BARE || !shape_fits(&tag->shape, text))
        return false;

    int64_t uptime_s = 0;
    for (size_t i = 0; i < tag->seconds_length; i++)
        uptime_s = uptime_s * 10 + text.at[tag->seconds_at + i] - '0';
    if (tag->seconds_length && timeline_uptime_falls(&host->timeline, uptime_s))
        return false;

    text.at += tag->shape.length;
    if (tag->kind == LINE_KERNEL &&
        !(is_plain(text, skim->has_host) && !match_memory_waits(&host->memory) &&
          matcher_ignores(transcript->context->matcher, span_trim(text))))
        return false;

    if (tag->seconds_length)
        host->timeline.uptime_s = uptime_s;
    host->kernel_lines += tag->kind == LINE_KERNEL;
    host->last_repeatable = false;
    return true;
}

void skim_add(struct skim *skim, struct transcript *transcript, struct span text)
{
    if (pass_over(skim, transcript, text))
        return;
    transcript_add(transcript, text, false);
    learn(skim, transcript, text);
}
