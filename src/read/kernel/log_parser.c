/* SPDX-License-Identifier: Apache-2.0 */
#include "read/kernel/log_parser.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "catalog/messages.h"
#include "read/kernel/journal.h"

/* A large machine can take this long to start its CPUs and load the module that decodes errors. */
#define SLOW_BOOT_MS (5 * MINUTE_MS)

void log_parser_begin(struct log_parser *parser)
{
    parser->segment = ++parser->context->segments;
}

static int64_t line_time(struct log_parser *parser, const struct log_line *line)
{
    if (line->kind == LINE_CONTINUED)
        return parser->above_ms;
    if (line->wall_ms != TIME_UNKNOWN)
        return line->wall_ms;
    if (parser->boot_ms != TIME_UNKNOWN && line->uptime_ms != UPTIME_UNKNOWN)
        return parser->boot_ms + line->uptime_ms;
    return log_time_ms(line->same_time ? span_of(parser->minute) : line->stamp, &parser->calendar);
}

/* Returns the line's time. If its date is invalid, the result is only good for ordering. */
static int64_t line_order(struct log_parser *parser, const struct log_line *line)
{
    int64_t time_ms = line_time(parser, line);
    return time_ms == TIME_UNKNOWN ? log_time_rough_ms(line->stamp, &parser->calendar) : time_ms;
}

/* Finds or adds a host. Returns NULL beyond HOSTS_MAX. */
static struct host *get_host(struct log_parser *parser, struct span name)
{
    struct map *hosts = &parser->context->hosts.by_name;
    struct host *host = map_get(hosts, name);
    if (host)
        return host;

    char printable[NODE_NAME_SIZE];
    text_clean(printable, sizeof printable, name);
    host = map_get(hosts, span_of(printable));
    parser->overflowed |= !host && hosts->count == HOSTS_MAX;
    if (host || hosts->count == HOSTS_MAX)
        return host;

    host = xcalloc(1, sizeof *host);
    host->name = xstrdup(printable);
    host->name_span = span_of(host->name);
    host->boots.boot = BOOT_FIRST;
    map_add(hosts, host->name, host);
    return host;
}

struct host *log_parser_own_host(struct log_parser *parser)
{
    if (!parser->own_host)
        parser->own_host = get_host(parser, span_of(parser->name));
    return parser->own_host;
}

static struct host *find_host(struct log_parser *parser, const struct log_line *line)
{
    bool in_bug_report = parser->section != SECTION_NONE;
    bool named = !span_empty(line->host) && !parser->one_node &&
                 !(parser->own_host && (line->host_unsure || in_bug_report));

    if (named) {
        struct host *host = get_host(parser, line->host);
        if (in_bug_report)
            parser->own_host = host;
        else if (!parser->sole_host)
            parser->sole_host = host;
        else
            parser->many_hosts |= host != parser->sole_host;
        return host;
    }

    /* A ticket may quote a host's syslog and then its dmesg, which repeats the same events. */
    if (!parser->own_host && parser->sole_host && !parser->many_hosts) {
        if (!parser->hostless_segment) {
            log_parser_begin(parser);
            parser->hostless_segment = parser->segment;
        }
        return parser->sole_host;
    }
    return log_parser_own_host(parser);
}

static void deliver(const struct log_parser *parser, const struct host *host,
                    struct observation *observation)
{
    observation->node = host->name;
    observation->source = SOURCE_KERNEL_LOG;
    observation->segment = parser->segment;
    observation->drill = false;
    observation->uptime_ms = observation->gap_ms = 0;
    struct observer observer = parser->context->observer;
    observer.observe(observer.context, observation);
}

static void report_boot(const struct log_parser *parser, const struct host *host, int64_t time_ms)
{
    struct observation boot = {OBSERVED_BOOT, .boot = host->boots.boot, .time_ms = time_ms};
    deliver(parser, host, &boot);
}

/* Whether the boot of the current lines is known without looking for reboots. */
static bool boot_is_fixed(const struct log_parser *parser)
{
    return parser->section >= SECTION_THIS_BOOT || parser->boot_ms != TIME_UNKNOWN;
}

/* A bug report's log files can cover any earlier boot, while its dmesg and journal may have lost
 * the start of the last boot. So an event that is only in the log files becomes history only when
 * dmesg or the journal is shown to be complete. */
static void follow_bug_report(struct log_parser *parser, struct host *host, bool is_complete)
{
    if (parser->section < SECTION_THIS_BOOT)
        return;
    if (!parser->in_last_boot)
        host->boots.boot++;
    parser->in_last_boot = true;

    if (is_complete && !parser->last_boot_reported)
        report_boot(parser, host, TIME_UNKNOWN);
    parser->last_boot_reported |= is_complete;
}

static void follow_boots(struct log_parser *parser, struct host *host, const struct log_line *line)
{
    struct boots *boots = &host->boots;
    if (host->segment != parser->segment) {
        host->segment = parser->segment;
        boots_start_segment(boots, line_order(parser, line));
        host->memory.saw_disk &= boots->continues;
    }
    if (boot_is_fixed(parser)) {
        if (line->kind == LINE_KERNEL)
            follow_bug_report(parser, host,
                              parser->section == SECTION_EARLIER_BOOT ||
                                  uptime_is_early(line->uptime_ms));
        return;
    }

    bool has_uptime = line->uptime_ms != UPTIME_UNKNOWN;
    /* In a journal of several hosts, every change of host also has a boot marker. */
    uint64_t boot_id = parser->boot_marked ? parser->marked_id : line->boot_id;
    bool marked = boot_id && boots->boot_id ? boot_id != boots->boot_id
                                            : parser->boot_marked && !parser->many_hosts;
    parser->boot_marked = false;
    if (marked || (has_uptime && boots_uptime_falls(boots, line->uptime_ms / SECOND_MS))) {
        int64_t time_ms = line_order(parser, line);
        if (marked ? boots_begin(boots, time_ms)
                   : boots_uptime_fell(boots, line->uptime_ms, time_ms,
                                       parser->continued_indent != 0)) {
            report_boot(parser, host, line_time(parser, line));
            host->memory.optional = (struct optional_devices){0};
        }
        host->memory.saw_disk = false; /* even if the reboot is not certain */
        boots->uptime_s = 0;
    }
    if (has_uptime)
        boots->uptime_s = line->uptime_ms / SECOND_MS;
    if (boot_id)
        boots->boot_id = boot_id;
}

/* Whether the message reports an error that the hardware kept from the previous boot. */
static bool is_left_over(const struct observation *seen, const struct boots *boots,
                         int64_t uptime_ms)
{
    if (!seen->message.kept_over_reboot)
        return false;
    if (uptime_ms != UPTIME_UNKNOWN)
        return uptime_is_early(uptime_ms) ||
               (seen->message.stops_kernel && uptime_ms < SLOW_BOOT_MS);
    return seen->message.stops_kernel || (boots->boot_began_ms != TIME_UNKNOWN &&
                                          uptime_is_early(seen->time_ms - boots->boot_began_ms));
}

static void report(struct log_parser *parser, struct host *host, const struct log_line *line,
                   struct span evidence, struct observation *seen)
{
    seen->time_ms = line_time(parser, line);
    seen->rough_ms = seen->time_ms == TIME_UNKNOWN
                         ? log_time_rough_ms(line->stamp, &parser->calendar)
                         : TIME_UNKNOWN;
    if (seen->kind == OBSERVED_BOOT || seen->kind == OBSERVED_DRIVER_LOAD) {
        /* A ticket may quote these lines to show versions, from /proc or from an older log. */
        if ((line->kind == LINE_BARE && parser->has_prefixes) ||
            (seen->kind == OBSERVED_DRIVER_LOAD && seen->time_ms == TIME_UNKNOWN &&
             line->uptime_ms != UPTIME_UNKNOWN && line->uptime_ms < host->boots.max_uptime_ms))
            return;
        follow_bug_report(parser, host, true);
    }
    if (seen->kind == OBSERVED_BOOT) {
        if (!boot_is_fixed(parser) && boots_begin(&host->boots, observation_order_ms(seen)))
            report_boot(parser, host, seen->time_ms);
        return;
    }

    if (!host->last)
        host->last = xcalloc(1, sizeof *host->last);
    *host->last = *seen;
    host->last_repeatable = true;

    seen->may_repeat =
        parser->section != SECTION_NONE || parser->segment == parser->hostless_segment;
    boots_assign(&host->boots, seen, line->uptime_ms);
    if (boot_is_fixed(parser))
        seen->boot = parser->section == SECTION_EARLIER_BOOT ? BOOT_EARLIER : host->boots.boot;
    if (seen->kind == OBSERVED_MESSAGE && is_left_over(seen, &host->boots, line->uptime_ms))
        seen->boot = BOOT_EARLIER;
    if (seen->kind == OBSERVED_MESSAGE && line->uptime_ms != UPTIME_UNKNOWN)
        seen->message.logged_uptime_ms = line->uptime_ms;
    seen->count *= line->count;
    seen->text = evidence;
    deliver(parser, host, seen);
}

/* Takes a message's first line. Logs write a newline inside a message in three ways. */
static struct span take_message_line(struct span *message)
{
    static const char *const line_ends[] = {"\n", "#012", "\\x0a"};
    struct span line = *message;
    message->at = message->end;

    for (size_t i = 0; i < ARRAY_LEN(line_ends); i++) {
        const char *found = span_find(line, line_ends[i]);
        if (found) {
            line.end = found;
            message->at = found + strlen(line_ends[i]);
        }
    }
    return span_trim(line);
}

static void read_continued(struct log_parser *parser, struct host *host,
                           const struct log_line *line, struct span message)
{
    while (!span_empty(message)) {
        struct span part = take_message_line(&message);
        struct observation seen;
        if (matcher_match_continued(parser->context->matcher, part, &host->memory, &seen) ==
            MATCH_OBSERVED)
            report(parser, host, line, part, &seen);
    }
}

static void read_matched(struct log_parser *parser, struct host *host, const struct log_line *line,
                         enum match match, struct observation *seen)
{
    struct span rest = line->message;
    const struct gpu_vendor *vendor = gpu_vendor_of_log_tag(rest);
    bool has_parts = vendor && gpu_readers[vendor->id]->message_has_parts(rest);
    struct span first = has_parts ? take_message_line(&rest) : rest;

    if (match == MATCH_OBSERVED)
        report(parser, host, line, first, seen);
    if (has_parts) {
        parser->above_matched = true;
        parser->above_ms = line_time(parser, line);
        read_continued(parser, host, line, rest);
    }
}

/* dmesg -H dates a line only when the minute changes. */
static bool has_minute_stamp(const struct log_line *line)
{
    return !span_empty(line->stamp) && span_len(line->stamp) <= strlen("Dec25 11:13");
}

static bool reports_fault(struct matcher *matcher, struct span message)
{
    struct observation seen;
    if (matcher_match(matcher, message, &(struct match_memory){0}, &seen) != MATCH_OBSERVED)
        return false;
    return seen.kind == OBSERVED_GPU_ERROR || seen.kind == OBSERVED_SWITCH_ERROR ||
           (seen.kind == OBSERVED_MESSAGE && !seen.message.recovered);
}

static void read_prefixed(struct log_parser *parser, const struct log_line *line)
{
    struct host *host = find_host(parser, line);
    if (!host)
        return;
    follow_boots(parser, host, line);
    parser->recognised = true;
    parser->has_prefixes |= line->kind != LINE_BARE;
    parser->above_host = host;
    parser->above_matched = false;
    parser->continued_indent = line->indent + LOG_PREFIX_WIDTH_MIN;
    if (has_minute_stamp(line))
        text_copy(parser->minute, sizeof parser->minute, line->stamp);

    struct observation seen;
    if (line->kind == LINE_REPEAT) {
        if (host->last_repeatable) {
            seen = *host->last;
            report(parser, host, line, span_of(""), &seen);
        }
        return;
    }
    host->last_repeatable = false;
    if (line->untagged && reports_fault(parser->context->matcher, line->message)) {
        match_unread(&seen); /* it may be the kernel's, or a user's */
        report(parser, host, line, line->message, &seen);
    }
    if (line->kind == LINE_USER)
        return;

    host->kernel_lines++;
    struct matcher *matcher = parser->context->matcher;
    if (matcher_match_site(matcher, line->message, &seen) == MATCH_OBSERVED)
        report(parser, host, line, line->message, &seen);
    host->memory.is_own_log = parser->one_node;
    host->memory.uptime_ms = line->uptime_ms;
    enum match match = matcher_match(matcher, line->message, &host->memory, &seen);
    if (match != MATCH_NONE)
        read_matched(parser, host, line, match, &seen);
}

/* Returns whether the line was a heading of a bug report. */
static bool read_report_line(struct log_parser *parser, const struct gpu_reader *reader,
                             struct span text)
{
    if (reader->parse_report_heading(text, &parser->section)) {
        parser->has_log_section |= parser->section >= SECTION_LOG_FILE;
        /* The journal's boots do not overlap, so they are one segment. */
        if (parser->section != SECTION_EARLIER_BOOT)
            log_parser_begin(parser);
        return true;
    }
    if (parser->section == SECTION_OTHER && !parser->own_host && !parser->one_node &&
        !span_empty(reader->parse_report_host(text)))
        parser->own_host = get_host(parser, reader->parse_report_host(text));
    return false;
}

/* Returns whether the line is a heading from the journal or from a bug report. */
static bool read_heading(struct log_parser *parser, struct span text)
{
    struct span rest = text;
    struct span id = span_take(&rest, "-- Boot ") ? span_take_field(&rest, ' ') : span_of("");
    if ((!span_empty(id) && span_equals(rest, "--")) || span_equals(text, "-- Reboot --")) {
        parser->marked_id = span_hash(id);
        parser->boot_marked = !boot_is_fixed(parser);
        return true;
    }
    if (span_equals(text, "-- No entries --"))
        return true;

    FOR_EACH_GPU_VENDOR (vendor)
        if (read_report_line(parser, gpu_readers[vendor->id], text))
            return true;
    return false;
}

/* A line with no prefix is a kernel message only if it looks like one. Otherwise it is taken as the
 * text of a ticket. */
static void read_bare(struct log_parser *parser, const struct log_line *line, struct span text)
{
    parser->continued_indent = 0;
    if (read_heading(parser, line->message) || parser->section == SECTION_QUOTED_FILE)
        return;

    bool is_expected = !parser->has_prefixes && parser->above_host &&
                       match_memory_is_open(&parser->above_host->memory) &&
                       !matcher_finds_quoted(parser->context->matcher, text);
    if (is_expected || !matcher_ignores(parser->context->matcher, line->message) ||
        span_starts_any(line->message, ordinary_message_starts)) {
        read_prefixed(parser, line);
        parser->continued_indent = 0;
    } else if (matcher_finds_quoted(parser->context->matcher, text)) {
        struct host *host = find_host(parser, line);
        if (!host)
            return;
        follow_boots(parser, host, line);
        parser->recognised = true;
        struct observation seen;
        match_unread(&seen);
        report(parser, host, line, span_trim(text), &seen);
    }
}

/* Whether log_skip may learn from this line: a similar line, with other digits and a message that
 * reports nothing, would only need to be counted. */
static bool is_typical(const struct log_parser *parser, const struct log_line *line)
{
    if ((line->kind != LINE_KERNEL && line->kind != LINE_USER) || line->untagged)
        return false;
    bool timed = line->uptime_ms == UPTIME_UNKNOWN
                     ? line->same_time || line->wall_ms || !span_empty(line->stamp)
                     : !span_empty(line->uptime_seconds);
    bool routed = parser->section == SECTION_NONE && !parser->overflowed &&
                  (span_empty(line->host) || !parser->one_node);
    return timed && routed && !line->has_lead && !line->host_unsure && line->count == 1 &&
           !has_minute_stamp(line) && !parser->above_matched && !boot_is_fixed(parser);
}

bool log_parser_add(struct log_parser *parser, struct span text, bool unterminated)
{
    struct log_line *line = &parser->line;
    json_auto_t *entry = NULL;

    if (span_starts(text, "{\"") || span_starts(text, "{ \"")) {
        entry = journal_parse(text, line);
        if (!entry && unterminated && !span_find(text, "}"))
            return false;
    }
    if (!entry)
        log_prefix_parse(text, parser->continued_indent, line);
    if (unterminated && !entry && (line->kind == LINE_KERNEL || line->kind == LINE_BARE) &&
        matcher_finds_cut(parser->context->matcher, line->message))
        return false;

    if (line->kind == LINE_BARE)
        read_bare(parser, line, text);
    else if (line->kind == LINE_CONTINUED && parser->above_matched)
        read_continued(parser, parser->above_host, line, line->message);
    else if (line->kind != LINE_CONTINUED && parser->section != SECTION_QUOTED_FILE)
        read_prefixed(parser, line);
    parser->line_is_typical = !entry && is_typical(parser, line);
    return true;
}

void hosts_report_coverage(const struct hosts *hosts, struct observer observer)
{
    size_t position = 0;
    for (const struct host *host; (host = map_next(&hosts->by_name, &position));) {
        const char *problem = host->problem;
        if (!problem && !host->in_kernel_log)
            problem = "its log has no kernel lines; use dmesg, kern.log or journalctl -k";
        char detail[128];
        text_format(detail, sizeof detail, "%" PRIu64 " kernel line%s%s%s", host->kernel_lines,
                    plural(host->kernel_lines), host->partial ? "; older ones are lost" : "",
                    host->has_bug_report ? "; the report's nvidia-smi output is not judged" : "");
        struct observation coverage = {
            .kind = OBSERVED_COVERAGE,
            .node = host->name,
            .boot = host->boots.boot,
            .source = SOURCE_KERNEL_LOG,
            .text = span_of(problem ? problem : detail),
            .coverage = {problem ? COVERAGE_BLIND : COVERAGE_OK, host->partial},
        };
        observer.observe(observer.context, &coverage);
    }
}

void hosts_clear(struct hosts *hosts)
{
    size_t position = 0;
    for (struct host *host; (host = map_next(&hosts->by_name, &position));) {
        free(host->name);
        free(host->problem);
        free(host->last);
        free(host);
    }
    map_clear(&hosts->by_name);
}
