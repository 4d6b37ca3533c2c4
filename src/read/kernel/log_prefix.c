/* SPDX-License-Identifier: Apache-2.0 */
#include "read/kernel/log_prefix.h"

#include "base/date.h"
#include "catalog/gpu/vendor.h"
#include "catalog/messages.h"

enum {
    LEADS_MAX = 8,
    WORD_LENGTH_MAX = 255,
    REPEATS_MAX = 1000000000,
    PADDED_UPTIME_LENGTH = sizeof "[    0.000000] " - 1,
};

/* Takes the bytes before the next space, and the blanks after them. */
static struct span take_word(struct span *text)
{
    struct span head = span_head(*text, WORD_LENGTH_MAX);
    struct span word = span_take_field(&head, ' ');
    text->at = head.at;
    span_skip_blanks(text);
    return word;
}

static bool ends_with_colon(struct span word)
{
    return !span_empty(word) && word.end[-1] == ':';
}

static bool take_any(struct span *text, const char *const *words)
{
    for (; *words; words++)
        if (span_take(text, *words))
            return true;
    return false;
}

/* Skips "[  T291] ", the thread or CPU that printed the message. */
static void skip_caller(struct span *text)
{
    struct span rest = *text;
    uint64_t id = 0;

    if (!span_take(&rest, "["))
        return;
    span_skip_blanks(&rest);
    if ((span_take(&rest, "T") || span_take(&rest, "C")) && span_take_number(&rest, &id) &&
        span_take(&rest, "] "))
        *text = rest;
}

/* "[ 1843.308145] ", or with dmesg -d "[ 1843.308145 <    0.000012>] ". */
static bool take_uptime(struct span *text, struct log_line *line)
{
    struct span rest = *text;
    int64_t ms = 0;

    if (!span_take(&rest, "["))
        return false;
    span_skip_blanks(&rest);
    struct span number = rest;
    if (!log_time_take_seconds(&rest, &ms))
        return false;
    if (span_starts(rest, " <"))
        span_take_through(&rest, ">");
    if (!span_take(&rest, "]"))
        return false;
    span_take(&rest, " ");

    /* In a log without uptimes, a process name that looks like an uptime could fake a reboot. A
     * process name is too short to hold both the padding and a letter after it. */
    bool padded = rest.at - text->at >= PADDED_UPTIME_LENGTH;
    skip_caller(&rest);
    if (padded && is_letter(span_peek(rest, 0))) {
        line->uptime_ms = ms;
        line->uptime_seconds = span_take_field(&number, '.');
    }
    *text = rest;
    return true;
}

static bool take_repeats(struct span *text, struct log_line *line)
{
    struct span rest = *text;
    uint64_t count = 0;

    if (!span_take(&rest, "message repeated ") || !span_take_number(&rest, &count) ||
        !span_take(&rest, " time") || count > REPEATS_MAX)
        return false;
    line->count = count;
    *text = rest;
    return true;
}

/* Parses the text after syslog's "kernel:". */
static void take_kernel_text(struct span text, struct log_line *line)
{
    span_skip_blanks(&text);
    if (span_starts(text, "message r") && take_repeats(&text, line) &&
        span_take_through(&text, ": [")) {
        text.end -= !span_empty(text) && text.end[-1] == ']';
        span_skip_blanks(&text);
    }
    take_uptime(&text, line);
    line->kind = LINE_KERNEL;
    line->message = text;
}

static bool take_kernel_tag(struct span *text)
{
    if (span_take(text, "kernel - - [")) /* RFC 5424, with structured data */
        return span_take_through(text, "] ");
    return span_take(text, "kernel:") || span_take(text, "kernel[0]:") ||
           span_take(text, "kernel - - -");
}

/* Whether `text` begins like a kernel message. Some syslog templates omit the tag, so the message's
 * first word can look like a tag. In that case only that word is tested, because log_skip learns it
 * as the tag. */
static bool is_untagged_message(struct span text)
{
    struct span rest = text;
    struct span word = take_word(&rest);
    struct pci_address pci;
    if (span_empty(word) || memchr(word.at, '[', span_len(word)))
        return false;
    if (!ends_with_colon(word) && pci_address_take(&rest, &pci))
        return true;
    FOR_EACH_GPU_VENDOR (vendor)
        if (span_starts_any(word, vendor->error_starts))
            return true;
    for (const struct message_row *row = message_rows; row < message_rows + message_row_count;
         row++)
        if (row->start[0] == *word.at &&
            (span_starts(text, row->start) ||
             (ends_with_colon(word) && strncmp(row->start, word.at, span_len(word)) == 0)))
            return true;
    return false;
}

static bool take_user_text(struct span text, struct log_line *line)
{
    line->untagged = is_untagged_message(text);
    if (!line->untagged && !ends_with_colon(take_word(&text)))
        return false;
    line->kind = LINE_USER;
    line->message = text;
    return true;
}

/* Parses the text after a syslog or journal timestamp: "host tag: message". */
static bool take_host_and_tag(struct span text, struct log_line *line)
{
    if (!span_take(&text, " "))
        return false;
    span_skip_blanks(&text);
    struct span after_stamp = text;
    struct span host = take_word(&text);

    if (ends_with_colon(host)) { /* journalctl --no-hostname */
        text = after_stamp;
        host = line->host;
        line->host_unsure = gpu_vendor_of_log_tag(text); /* no tag either */
    }
    if (span_starts(text, "kern.")) /* BusyBox names the facility and level */
        take_word(&text);

    struct span ahead = text;
    if (take_kernel_tag(&text) || take_uptime(&ahead, line) || line->host_unsure)
        take_kernel_text(text, line);
    else if (span_take(&ahead, "last ") && take_repeats(&ahead, line))
        line->kind = LINE_REPEAT;
    else if (!take_user_text(text, line))
        return false;
    line->host = host;
    return true;
}

static bool take_stamp(struct span *text, struct span *out)
{
    const char *start = text->at;
    if (!date_take(text, DATE_LOG, NULL))
        return false;
    *out = (struct span){start, text->at};
    return true;
}

static bool take_dmesg_text(struct span text, struct log_line *line)
{
    skip_caller(&text);
    span_skip_blanks(&text);
    line->kind = LINE_KERNEL;
    line->message = text;
    return true;
}

/* dmesg -T and -H, and Talos. */
static bool take_bracketed_date(struct span *text, struct log_line *line)
{
    struct span rest = {text->at + 1, text->end};
    int64_t ms = 0;

    span_skip_blanks(&rest);
    line->same_time = span_take(&rest, "+");
    if (line->same_time ? !log_time_take_seconds(&rest, &ms) : !take_stamp(&rest, &line->stamp))
        return false;
    if (span_starts(rest, " <"))
        span_take_through(&rest, ">");
    if (!span_take(&rest, "]"))
        return false;
    span_take(&rest, ":");
    span_take(&rest, " ");
    *text = rest;
    return true;
}

static bool take_bracketed(struct span text, struct log_line *line)
{
    if (!take_uptime(&text, line) && !take_bracketed_date(&text, line))
        return false;
    /* dmesg can print a date after another time. A process name is too short to fake that date. */
    if (span_starts(text, "[") && !span_find(span_head(text, strlen("[Mon Jun  8 10:17:02")), "]"))
        take_bracketed_date(&text, line);

    /* journalctl -o short-monotonic continues with an optional host, and the tag. */
    struct span rest = text;
    struct span host = take_word(&rest);
    if (span_take(&text, "kernel: ")) {
        span_skip_blanks(&text);
    } else if (!ends_with_colon(host) && span_take(&rest, "kernel: ")) {
        line->host = host;
        line->host_unsure = true;
        text = rest;
    }
    if (!span_empty(line->stamp)) /* a console server's date, before the kernel's uptime */
        take_uptime(&text, line);
    return take_dmesg_text(text, line);
}

/* "4,5122,7741902671,-;message" */
static bool take_kmsg(struct span text, struct log_line *line)
{
    uint64_t priority = 0, sequence = 0, us = 0;
    if (!span_take_number(&text, &priority) || !span_take(&text, ",") ||
        !span_take_number(&text, &sequence) || !span_take(&text, ","))
        return false;
    const char *digits = text.at;
    if (!span_take_number(&text, &us))
        return false;
    struct span seconds = {digits, text.at - digits > 6 ? text.at - 6 : digits};
    if (!span_take_through(&text, ";"))
        return false;

    line->kind = priority < 8 ? LINE_KERNEL : LINE_USER;
    line->uptime_ms = (int64_t)(us / 1000);
    line->uptime_seconds = seconds;
    line->message = text;
    return true;
}

static bool take_stamped(struct span text, struct log_line *line)
{
    static const size_t fraction_at = sizeof "2026-05-14T22:08:11" - 1;
    int64_t ms = 0;

    if (span_starts(text, "["))
        return take_bracketed(text, line);
    if (is_digit(span_peek(text, 0)) && take_kmsg(text, line))
        return true;
    if (take_stamp(&text, &line->stamp)) {
        /* dmesg --time-format iso has a comma before the fraction, and a zone. No syslog format has
         * that comma, or omits the seconds. */
        if (span_peek(line->stamp, fraction_at) == ',')
            return span_len(line->stamp) > fraction_at + 7 && span_take(&text, " ") &&
                   take_dmesg_text(text, line);
        return span_len(line->stamp) >= strlen("Apr 7 06:22:03") && take_host_and_tag(text, line);
    }
    if (!log_time_take_seconds(&text, &ms))
        return false;
    line->wall_ms = ms; /* journalctl -o short-unix */
    return take_host_and_tag(text, line);
}

/* "<4>" from dmesg -r or syslog's own protocol, and "kern  :warn  : " from dmesg -x or Talos. */
static bool take_facility(struct span *text, bool *is_kernel)
{
    static const char *const others[] = {"user", "mail", "daemon", "authpriv", "auth", "syslog",
                                         "lpr",  "news", "uucp",   "cron",     "ftp",  NULL};
    static const char *const levels[] = {"emerg", "alert",  "crit", "err",   "warning",
                                         "warn",  "notice", "info", "debug", NULL};
    struct span rest = *text;
    uint64_t number = 0;

    if (span_take(&rest, "<")) {
        if (!span_take_number(&rest, &number) || !span_take(&rest, ">"))
            return false;
        span_take(&rest, "1 "); /* RFC 5424 */
        *is_kernel = number < 8;
    } else {
        *is_kernel = span_take(&rest, "kern");
        if (!*is_kernel && !take_any(&rest, others) &&
            !(span_take(&rest, "local") && span_take_number(&rest, &number)))
            return false;
        span_skip_blanks(&rest);
        if (!span_take(&rest, ":"))
            return false;
        span_skip_blanks(&rest);
        if (!take_any(&rest, levels))
            return false;
        span_skip_blanks(&rest);
        if (!span_take(&rest, ": "))
            return false;
    }
    *text = rest;
    return true;
}

static void start_line(struct log_line *line, struct span host, size_t indent)
{
    *line =
        (struct log_line){.host = host, .uptime_ms = UPTIME_UNKNOWN, .count = 1, .indent = indent};
}

static bool take_prefix(struct span text, struct span host, size_t indent, struct log_line *line)
{
    start_line(line, host, indent);
    if (take_stamped(text, line))
        return true;

    start_line(line, host, indent);
    if (span_take(&text, "kernel: ")) { /* a quoted syslog line, without time or host */
        take_kernel_text(text, line);
        return true;
    }
    bool is_kernel = false;
    if (!take_facility(&text, &is_kernel))
        return false;
    if (!take_stamped(text, line)) {
        start_line(line, host, indent);
        line->kind = LINE_KERNEL;
        line->message = text;
    }
    if (!is_kernel) {
        line->kind = LINE_USER;
        line->uptime_ms = UPTIME_UNKNOWN; /* its writer could have forged it */
        line->uptime_seconds.end = line->uptime_seconds.at;
    }
    return true;
}

/* Takes a quote mark, a bullet, or a line number from grep -n or cat -n. */
static bool take_decoration(struct span *text)
{
    static const char *const marks[] = {">", "- ", "* ", "| ", "`", "\"", NULL};
    struct span rest = *text;
    uint64_t number = 0;

    if (!span_take_number(&rest, &number))
        return take_any(text, marks);
    if (!span_take(&rest, ":") && !span_take(&rest, "-") && !is_blank(span_peek(rest, 0)))
        return false;
    *text = rest;
    return true;
}

/* "host: " from pdsh or talosctl, or "file:" from grep. */
static bool take_label(struct span *text, struct span *label)
{
    struct span rest = *text;
    struct span word = take_word(&rest);
    const char *colon = span_empty(word) ? NULL : memchr(word.at, ':', span_len(word));
    if (!colon)
        return false;

    /* An IPv6 address has colons of its own; "file:host: " and "file:kern: " do not get here. */
    bool is_address = ends_with_colon(word) && span_find(word, "::");
    *label = (struct span){word.at, is_address ? word.end - 1 : colon};
    text->at = label->end + 1;
    return true;
}

bool log_prefix_take_lead(struct span *text, struct span *label)
{
    span_skip_blanks(text);
    return take_decoration(text) || take_label(text, label);
}

void log_prefix_parse(struct span text, size_t continued_indent, struct log_line *out)
{
    const char *end = text.end; /* a message's empty line is indented like the others */
    while (!span_empty(text) && is_blank(text.end[-1]))
        text.end--;
    struct span host = {text.at, text.at}, bare = text, bare_host = host;
    bool may_be_bare = true;

    for (int leads = 0; leads < LEADS_MAX; leads++) {
        const char *start = text.at;
        span_skip_blanks(&text);
        size_t indent = (size_t)((span_empty(text) ? end : text.at) - start);
        if (continued_indent && indent >= continued_indent) {
            start_line(out, host, indent);
            out->kind = LINE_CONTINUED;
            out->message = text;
            return;
        }
        if (take_prefix(text, host, indent, out)) {
            out->has_lead = leads || indent;
            return;
        }

        if (may_be_bare) {
            bare = text;
            bare_host = host;
        }
        bool is_address = span_find(span_head(text, 32), "::");
        if (!is_address && take_decoration(&text))
            continue;
        if (!take_label(&text, &host))
            break;
        /* A message with no prefix can start like a label, as in "NVRM: ". So remove only a file
         * name from grep. */
        may_be_bare &=
            !is_blank(span_peek(text, 0)) && (span_find(host, ".") || span_find(host, "/"));
    }
    start_line(out, bare_host, 0);
    out->message = bare;
}
