/* SPDX-License-Identifier: Apache-2.0 */
#include "read/kernel/log_skip.h"

/* A line may start with a priority. Its digits show who wrote the line, so they must match
 * exactly. */
enum {
    PRIORITY_LENGTH = 3
};

/* `text` has at most LINE_PATTERN_SIZE bytes. Its first `exact` bytes must match exactly. */
static inline void line_pattern_learn(struct line_pattern *pattern, struct span text, size_t exact)
{
    pattern->length = span_len(text);
    memset(pattern->range, UINT8_MAX, sizeof pattern->range);
    for (size_t i = 0; i < pattern->length; i++) {
        bool varies = i >= exact && is_digit(text.at[i]);
        pattern->low[i] = varies ? '0' : (unsigned char)text.at[i];
        pattern->range[i] = varies ? 9 : 0;
    }
}

/* Whether `text` starts with the pattern and is longer. It compares 16 bytes at a time, so it may
 * read 15 bytes past the text's end. */
static inline bool line_pattern_matches(const struct line_pattern *pattern, struct span text)
{
    typedef unsigned char bytes __attribute__((vector_size(16), aligned(1), may_alias));
    typedef uint64_t halves __attribute__((vector_size(16)));

    if (span_len(text) <= pattern->length)
        return false;
    halves mismatches = {0};
    for (size_t i = 0; i < pattern->length; i += sizeof(bytes))
        mismatches |= (halves)(*(const bytes *)&text.at[i] - *(const bytes *)&pattern->low[i] >
                               *(const bytes *)&pattern->range[i]);
    return !(mismatches[0] | mismatches[1]);
}

static struct log_skip_tag *tag_for(struct log_skip *skip, const char *at)
{
    uint32_t start = 0;
    memcpy(&start, at, sizeof start);
    return &skip->tags[(start * 2654435761U >> 16) % LOG_SKIP_TAGS];
}

/* Whether the start of `message` cannot be taken for more of the line's prefix. */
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

static void learn(struct log_skip *skip, const struct log_parser *parser, struct span text)
{
    const struct log_line *line = &parser->line;
    bool has_host = !span_empty(line->host);
    if (!parser->line_is_typical ||
        (line->kind == LINE_KERNEL && !is_plain(line->message, has_host)))
        return;

    struct span before = {text.at, has_host ? line->host.at : text.at};
    struct span tag = {has_host ? line->host.end : text.at, line->message.at};
    if (span_len(before) > LINE_PATTERN_SIZE || span_len(tag) > LINE_PATTERN_SIZE)
        return;
    if (has_host != skip->has_host || span_len(before) != skip->before_host.length ||
        !line_pattern_matches(&skip->before_host, text)) {
        skip->has_host = has_host;
        line_pattern_learn(&skip->before_host, before, PRIORITY_LENGTH);
        for (size_t i = 0; i < LOG_SKIP_TAGS; i++)
            skip->tags[i].kind = LINE_BARE;
    }

    struct log_skip_tag *learnt = tag_for(skip, tag.at);
    line_pattern_learn(&learnt->pattern, tag, has_host ? 0 : PRIORITY_LENGTH);
    learnt->kind = line->kind;
    learnt->seconds_length = span_len(line->uptime_seconds);
    learnt->seconds_at = learnt->seconds_length ? (size_t)(line->uptime_seconds.at - tag.at) : 0;
}

static inline bool try_skip(struct log_skip *skip, struct log_parser *parser, struct span text)
{
    struct host *host = parser->above_host;
    if (!parser->line_is_typical || !line_pattern_matches(&skip->before_host, text))
        return false;
    text.at += skip->before_host.length;

    if (skip->has_host != !span_empty(parser->line.host))
        return false;
    if (skip->has_host) {
        struct span name = {text.at, text.at + span_len(host->name_span)};
        if (span_peek(text, span_len(name)) != ' ' || name.end[-1] != host->name_span.end[-1] ||
            memcmp(name.at, host->name, span_len(name)) != 0) {
            name = span_take_field(&(struct span){text.at, text.end}, ' ');
            host = map_get(&parser->context->hosts.by_name, name);
        }
        if (!host || host->segment != parser->segment)
            return false;
        text.at = name.end;
    }

    const struct log_skip_tag *tag = tag_for(skip, text.at);
    if (tag->kind == LINE_BARE || !line_pattern_matches(&tag->pattern, text))
        return false;

    int64_t uptime_s = 0;
    for (size_t i = 0; i < tag->seconds_length; i++)
        uptime_s = uptime_s * 10 + text.at[tag->seconds_at + i] - '0';
    if (tag->seconds_length && boots_uptime_falls(&host->boots, uptime_s))
        return false;

    text.at += tag->pattern.length;
    if (tag->kind == LINE_KERNEL &&
        !(is_plain(text, skip->has_host) && !match_memory_is_open(&host->memory) &&
          matcher_ignores(parser->context->matcher, span_trim(text))))
        return false;

    if (tag->seconds_length)
        host->boots.uptime_s = uptime_s;
    host->kernel_lines += tag->kind == LINE_KERNEL;
    host->last_repeatable = false;
    return true;
}

void log_skip_add(struct log_skip *skip, struct log_parser *parser, struct span text)
{
    if (try_skip(skip, parser, text))
        return;
    log_parser_add(parser, text, false);
    learn(skip, parser, text);
}
