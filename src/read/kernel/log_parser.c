/* SPDX-License-Identifier: Apache-2.0 */
#include "read/kernel/log_parser.h"

#include "base/clock.h"
#include "base/text.h"
#include "catalog/messages.h"
#include "read/kernel/journal.h"
#include "read/nvidia/xid_line.h"

/* A large machine can take this long to start its CPUs, and to load the module that decodes errors.
 */
#define SLOW_BOOT_MS (5 * MINUTE_MS)

static void start_telling(struct transcript *transcript)
{
    transcript->telling = ++transcript->context->tellings;
}

void transcript_begin(struct transcript *transcript)
{
    start_telling(transcript);
}

static int64_t line_time(struct transcript *transcript, const struct log_line *line)
{
    if (line->kind == LINE_CONTINUED)
        return transcript->above_ms;
    if (line->wall_ms != TIME_UNKNOWN)
        return line->wall_ms;
    if (transcript->boot_ms != TIME_UNKNOWN && line->uptime_ms != UPTIME_UNKNOWN)
        return transcript->boot_ms + line->uptime_ms;
    return stamp_time(line->same_time ? span_of(transcript->minute) : line->stamp,
                      &transcript->calendar);
}

/* The line's time; or if its date is bad, one that only puts it in order. */
static int64_t line_order(struct transcript *transcript, const struct log_line *line)
{
    int64_t time_ms = line_time(transcript, line);
    return time_ms == TIME_UNKNOWN ? stamp_rough_time(line->stamp, &transcript->calendar) : time_ms;
}

static struct host *get_host(struct transcript *transcript, struct span name)
{
    struct host *host = hosts_get(&transcript->context->hosts, name);
    transcript->overflowed |= !host;
    return host;
}

struct host *transcript_own_host(struct transcript *transcript)
{
    if (!transcript->own_host)
        transcript->own_host = get_host(transcript, span_of(transcript->name));
    return transcript->own_host;
}

static struct host *find_host(struct transcript *transcript, const struct log_line *line)
{
    bool in_bug_report = transcript->section != SECTION_NONE;
    bool named = !span_empty(line->host) && !transcript->one_node &&
                 !(transcript->own_host && (line->host_unsure || in_bug_report));

    if (named) {
        struct host *host = get_host(transcript, line->host);
        if (in_bug_report)
            transcript->own_host = host;
        else if (!transcript->sole_host)
            transcript->sole_host = host;
        else
            transcript->many_hosts |= host != transcript->sole_host;
        return host;
    }

    /* A ticket that quotes a host's syslog and then its dmesg tells the same events again. */
    if (!transcript->own_host && transcript->sole_host && !transcript->many_hosts) {
        if (!transcript->hostless_telling) {
            start_telling(transcript);
            transcript->hostless_telling = transcript->telling;
        }
        return transcript->sole_host;
    }
    return transcript_own_host(transcript);
}

static void deliver(const struct transcript *transcript, const struct host *host,
                    struct observation *observation)
{
    observation->node = host->name;
    observation->source = SOURCE_KERNEL_LOG;
    observation->telling = transcript->telling;
    observation->drill = false;
    observation->uptime_ms = observation->gap_ms = 0;
    struct observer observer = transcript->context->observer;
    observer.observe(observer.context, observation);
}

static void announce_boot(const struct transcript *transcript, const struct host *host,
                          int64_t time_ms)
{
    struct observation boot = {OBSERVED_BOOT, .boot = host->timeline.boot, .time_ms = time_ms};
    deliver(transcript, host, &boot);
}

/* Whether the lines in hand are of a boot that is known beforehand. */
static bool boot_is_fixed(const struct transcript *transcript)
{
    return transcript->section >= SECTION_THIS_BOOT || transcript->boot_ms != TIME_UNKNOWN;
}

/* A bug report's log files may reach back to any boot, while dmesg and the journal may have lost
 * the start of this one. What only the files tell is history once those are shown to be whole. */
static void follow_bug_report(struct transcript *transcript, struct host *host, bool shown_whole)
{
    if (transcript->section < SECTION_THIS_BOOT)
        return;
    if (!transcript->in_last_boot)
        host->timeline.boot++;
    transcript->in_last_boot = true;

    if (shown_whole && !transcript->last_boot_announced)
        announce_boot(transcript, host, TIME_UNKNOWN);
    transcript->last_boot_announced |= shown_whole;
}

static void follow_boots(struct transcript *transcript, struct host *host,
                         const struct log_line *line)
{
    struct timeline *timeline = &host->timeline;
    if (host->telling != transcript->telling) {
        host->telling = transcript->telling;
        timeline_start_telling(timeline, line_order(transcript, line));
        host->memory.saw_disk &= timeline->goes_on;
    }
    if (boot_is_fixed(transcript)) {
        if (line->kind == LINE_KERNEL)
            follow_bug_report(transcript, host,
                              transcript->section == SECTION_EARLIER_BOOT ||
                                  uptime_is_young(line->uptime_ms));
        return;
    }

    bool has_uptime = line->uptime_ms != UPTIME_UNKNOWN;
    /* A journal of several hosts marks every change of host as well. */
    uint64_t boot_id = transcript->boot_marked ? transcript->marked_id : line->boot_id;
    bool marked = boot_id && timeline->boot_id ? boot_id != timeline->boot_id
                                               : transcript->boot_marked && !transcript->many_hosts;
    transcript->boot_marked = false;
    if (marked || (has_uptime && timeline_uptime_falls(timeline, line->uptime_ms / SECOND_MS))) {
        int64_t time_ms = line_order(transcript, line);
        if (marked ? timeline_boot(timeline, time_ms)
                   : timeline_uptime_fell(timeline, line->uptime_ms, time_ms,
                                          transcript->continued_indent != 0)) {
            announce_boot(transcript, host, line_time(transcript, line));
            host->memory.optional = (struct optional_devices){0};
        }
        host->memory.saw_disk = false; /* even if this is only perhaps another boot */
        timeline->uptime_s = 0;
    }
    if (has_uptime)
        timeline->uptime_s = line->uptime_ms / SECOND_MS;
    if (boot_id)
        timeline->boot_id = boot_id;
}

/* Whether the message tells of an error that the hardware kept from the boot before. */
static bool is_left_over(const struct observation *seen, const struct timeline *timeline,
                         int64_t uptime_ms)
{
    if (!seen->message.kept_over_reboot)
        return false;
    if (uptime_ms != UPTIME_UNKNOWN)
        return uptime_is_young(uptime_ms) ||
               (seen->message.stops_kernel && uptime_ms < SLOW_BOOT_MS);
    return seen->message.stops_kernel || (timeline->boot_began_ms != TIME_UNKNOWN &&
                                          uptime_is_young(seen->time_ms - timeline->boot_began_ms));
}

static void report(struct transcript *transcript, struct host *host, const struct log_line *line,
                   struct span evidence, struct observation *seen)
{
    seen->time_ms = line_time(transcript, line);
    seen->rough_ms = seen->time_ms == TIME_UNKNOWN
                         ? stamp_rough_time(line->stamp, &transcript->calendar)
                         : TIME_UNKNOWN;
    if (seen->kind == OBSERVED_BOOT || seen->kind == OBSERVED_DRIVER_LOAD) {
        /* A ticket quotes these lines to give the versions: from /proc, or from long before. */
        if ((line->kind == LINE_BARE && transcript->has_wrappers) ||
            (seen->kind == OBSERVED_DRIVER_LOAD && seen->time_ms == TIME_UNKNOWN &&
             line->uptime_ms != UPTIME_UNKNOWN &&
             line->uptime_ms < host->timeline.placed_uptime_ms))
            return;
        follow_bug_report(transcript, host, true);
    }
    if (seen->kind == OBSERVED_BOOT) {
        if (!boot_is_fixed(transcript) &&
            timeline_boot(&host->timeline, observation_order_ms(seen)))
            announce_boot(transcript, host, seen->time_ms);
        return;
    }

    if (!host->last)
        host->last = xcalloc(1, sizeof *host->last);
    *host->last = *seen;
    host->last_repeatable = true;

    seen->retold =
        transcript->section != SECTION_NONE || transcript->telling == transcript->hostless_telling;
    timeline_place(&host->timeline, seen, line->uptime_ms);
    if (boot_is_fixed(transcript))
        seen->boot =
            transcript->section == SECTION_EARLIER_BOOT ? BOOT_EARLIER : host->timeline.boot;
    if (seen->kind == OBSERVED_MESSAGE && is_left_over(seen, &host->timeline, line->uptime_ms))
        seen->boot = BOOT_EARLIER;
    if (seen->kind == OBSERVED_MESSAGE && line->uptime_ms != UPTIME_UNKNOWN)
        seen->message.logged_uptime_ms = line->uptime_ms;
    seen->count *= line->count;
    seen->text = evidence;
    deliver(transcript, host, seen);
}

/* Takes a message's first line, however the log spells a line end within one. */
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

static void read_continued(struct transcript *transcript, struct host *host,
                           const struct log_line *line, struct span message)
{
    while (!span_empty(message)) {
        struct span part = take_message_line(&message);
        struct observation seen;
        if (matcher_match_continued(transcript->context->matcher, part, &host->memory, &seen) ==
            MATCH_OBSERVED)
            report(transcript, host, line, part, &seen);
    }
}

static void read_matched(struct transcript *transcript, struct host *host,
                         const struct log_line *line, enum match match, struct observation *seen)
{
    struct span rest = line->message;
    bool has_parts = span_starts(rest, "NVRM: ") && !span_starts(rest, XID_START);
    struct span first = has_parts ? take_message_line(&rest) : rest;

    if (match == MATCH_OBSERVED)
        report(transcript, host, line, first, seen);
    if (has_parts) {
        transcript->above_matched = true;
        transcript->above_ms = line_time(transcript, line);
        read_continued(transcript, host, line, rest);
    }
}

/* dmesg -H dates a line only when the minute changes. */
static bool gives_minute(const struct log_line *line)
{
    return !span_empty(line->stamp) && span_len(line->stamp) <= strlen("Dec25 11:13");
}

static bool tells_of_fault(struct matcher *matcher, struct span message)
{
    struct observation seen;
    if (matcher_match(matcher, message, &(struct match_memory){0}, &seen) != MATCH_OBSERVED)
        return false;
    return seen.kind == OBSERVED_XID || seen.kind == OBSERVED_SXID ||
           (seen.kind == OBSERVED_MESSAGE && !seen.message.recovered);
}

static void read_wrapped(struct transcript *transcript, const struct log_line *line)
{
    struct host *host = find_host(transcript, line);
    if (!host)
        return;
    follow_boots(transcript, host, line);
    transcript->recognised = true;
    transcript->has_wrappers |= line->kind != LINE_BARE;
    transcript->above_host = host;
    transcript->above_matched = false;
    transcript->continued_indent = line->indent + WRAPPER_WIDTH_MIN;
    if (gives_minute(line))
        text_copy(transcript->minute, sizeof transcript->minute, line->stamp);

    struct observation seen;
    if (line->kind == LINE_REPEAT) {
        if (host->last_repeatable) {
            seen = *host->last;
            report(transcript, host, line, span_of(""), &seen);
        }
        return;
    }
    host->last_repeatable = false;
    if (line->untagged && tells_of_fault(transcript->context->matcher, line->message)) {
        match_unread(&seen); /* it may be the kernel's, or a user's */
        report(transcript, host, line, line->message, &seen);
    }
    if (line->kind == LINE_USER)
        return;

    host->kernel_lines++;
    struct matcher *matcher = transcript->context->matcher;
    if (matcher_match_site(matcher, line->message, &seen) == MATCH_OBSERVED)
        report(transcript, host, line, line->message, &seen);
    host->memory.is_own_log = transcript->one_node;
    host->memory.uptime_ms = line->uptime_ms;
    enum match match = matcher_match(matcher, line->message, &host->memory, &seen);
    if (match != MATCH_NONE)
        read_matched(transcript, host, line, match, &seen);
}

static bool is_ordinary_message(struct span message)
{
    for (const char *const *start = ordinary_message_starts; *start; start++)
        if (span_starts(message, *start))
            return true;
    return false;
}

/* Returns whether the line was a heading of the journal's or of a bug report. */
static bool read_heading(struct transcript *transcript, struct span text)
{
    struct span rest = text;
    struct span id = span_take(&rest, "-- Boot ") ? span_take_field(&rest, ' ') : span_of("");
    if ((!span_empty(id) && span_equals(rest, "--")) || span_equals(text, "-- Reboot --")) {
        transcript->marked_id = span_hash(id);
        transcript->boot_marked = !boot_is_fixed(transcript);
        return true;
    }
    if (span_equals(text, "-- No entries --"))
        return true;

    if (bug_report_heading(text, &transcript->section)) {
        transcript->has_log_section |= transcript->section >= SECTION_LOG_FILE;
        /* The journal's boots do not overlap, so they are one telling. */
        if (transcript->section != SECTION_EARLIER_BOOT)
            start_telling(transcript);
        return true;
    }
    if (transcript->section == SECTION_OTHER && !transcript->own_host && !transcript->one_node &&
        !span_empty(bug_report_host(text)))
        transcript->own_host = get_host(transcript, bug_report_host(text));
    return false;
}

/* A line with no wrapper is a message only if it looks like one. Any other is a ticket's prose. */
static void read_bare(struct transcript *transcript, const struct log_line *line, struct span text)
{
    transcript->continued_indent = 0;
    if (read_heading(transcript, line->message) || transcript->section == SECTION_QUOTED_FILE)
        return;

    bool is_awaited = !transcript->has_wrappers && transcript->above_host &&
                      match_memory_waits(&transcript->above_host->memory) &&
                      !matcher_finds_quoted(transcript->context->matcher, text);
    if (is_awaited || !matcher_ignores(transcript->context->matcher, line->message) ||
        is_ordinary_message(line->message)) {
        read_wrapped(transcript, line);
        transcript->continued_indent = 0;
    } else if (matcher_finds_quoted(transcript->context->matcher, text)) {
        struct host *host = find_host(transcript, line);
        if (!host)
            return;
        follow_boots(transcript, host, line);
        transcript->recognised = true;
        struct observation seen;
        match_unread(&seen);
        report(transcript, host, line, span_trim(text), &seen);
    }
}

/* Whether a line like this one, with other digits and another quiet message, needs no more than
 * counting. */
static bool is_typical(const struct transcript *transcript, const struct log_line *line)
{
    if ((line->kind != LINE_KERNEL && line->kind != LINE_USER) || line->untagged)
        return false;
    bool timed = line->uptime_ms == UPTIME_UNKNOWN
                     ? line->same_time || line->wall_ms || !span_empty(line->stamp)
                     : !span_empty(line->uptime_seconds);
    bool routed = transcript->section == SECTION_NONE && !transcript->overflowed &&
                  (span_empty(line->host) || !transcript->one_node);
    return timed && routed && !line->has_lead && !line->host_unsure && line->count == 1 &&
           !gives_minute(line) && !transcript->above_matched && !boot_is_fixed(transcript);
}

bool transcript_add(struct transcript *transcript, struct span text, bool unterminated)
{
    struct log_line *line = &transcript->line;
    json_auto_t *entry = NULL;

    if (span_starts(text, "{\"") || span_starts(text, "{ \"")) {
        entry = journal_parse(text, line);
        if (!entry && unterminated && !span_find(text, "}"))
            return false;
    }
    if (!entry)
        wrapper_parse(text, transcript->continued_indent, line);
    if (unterminated && !entry && (line->kind == LINE_KERNEL || line->kind == LINE_BARE) &&
        matcher_finds_cut(transcript->context->matcher, line->message))
        return false;

    if (line->kind == LINE_BARE)
        read_bare(transcript, line, text);
    else if (line->kind == LINE_CONTINUED && transcript->above_matched)
        read_continued(transcript, transcript->above_host, line, line->message);
    else if (line->kind != LINE_CONTINUED && transcript->section != SECTION_QUOTED_FILE)
        read_wrapped(transcript, line);
    transcript->line_is_typical = !entry && is_typical(transcript, line);
    return true;
}
