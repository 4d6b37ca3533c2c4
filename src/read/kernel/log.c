/* SPDX-License-Identifier: Apache-2.0 */
#include "read/kernel/log.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "read/file/lines.h"
#include "read/gpu/scrape.h"
#include "read/kernel/journal.h"
#include "read/kernel/kmsg.h"
#include "read/kernel/log_skip.h"

enum {
    PEEKED_LINES_MAX = 200
};

struct log_reader {
    struct log_context context;
    int64_t now_ms;
    struct scrape scrapes; /* judged last, because their verdicts depend on the logs */
};

/* The GPU metrics found in one saved file. */
struct scraping {
    struct scrape scrape;
    bool has_headings, has_samples;
};

struct log_reader *log_reader_new(const struct policy *policy, struct observer observer,
                                  int64_t now_ms)
{
    struct log_reader *reader = xcalloc(1, sizeof *reader);
    reader->context.observer = observer;
    reader->context.matcher = matcher_new(policy);
    reader->now_ms = now_ms;
    reader->scrapes.origin = FROM_EXCERPT;
    return reader;
}

void log_reader_finish(struct log_reader *reader)
{
    hosts_report_coverage(&reader->context.hosts, reader->context.observer);
    struct observer observer = reader->context.observer;
    size_t position = 0;
    for (struct scraped_node *node; (node = map_next(&reader->scrapes.nodes, &position));)
        observer.observe(observer.context,
                         &(struct observation){OBSERVED_TELEMETRY, node->name, BOOT_FIRST,
                                               SOURCE_GPU_METRICS, .count = 1,
                                               .telemetry = &node->telemetry});
    scrape_clear(&reader->scrapes);
    hosts_clear(&reader->context.hosts);
    matcher_free(reader->context.matcher);
    free(reader);
}

static int64_t time_of_line(struct span text, struct calendar *calendar)
{
    struct log_line line;
    json_auto_t *entry = journal_parse(text, &line);
    if (!entry)
        log_prefix_parse(text, 0, &line);
    return line.wall_ms ? line.wall_ms : log_time_ms(line.stamp, calendar);
}

/* A node's own log may be empty, but empty standard input means that a command failed. */
static bool may_be_empty(const struct log_parser *parser, const char *title)
{
    return parser->one_node && strcmp(title, file_title("-")) != 0;
}

static int refuse_empty(const struct log_parser *parser, const char *title, struct error *err)
{
    return may_be_empty(parser, title) ? 0 : error_set(err, -ENODATA, "%s is empty", title);
}

static int read_device(struct log_parser *parser, const char *path, const char *root,
                       struct error *err)
{
    struct kmsg kmsg = {path, root};
    int rc = kmsg_open(&kmsg, err);
    if (rc < 0)
        return rc;

    struct span line;
    parser->boot_ms = clock_wall_ms() - clock_uptime_ms();
    while ((rc = kmsg_next(&kmsg, &line, err)) > 0 || rc == -EAGAIN) {
        if (rc > 0)
            log_parser_add(parser, line, false);
        else
            kmsg_wait(&kmsg);
    }

    kmsg_close(&kmsg);
    if (parser->own_host)
        parser->own_host->partial = kmsg.lost;
    return rc < 0 || kmsg.place.sequence ? rc : refuse_empty(parser, path, err);
}

/* Returns 1 if the line belongs to a scrape, 0 if not, or an error. */
static int take_scraped(struct scraping *scraping, const struct lines *lines, struct span line,
                        const char *name, struct error *err)
{
    if (scrape_is_heading(line))
        return scraping->has_headings = true;
    if (!scrape_sample_vendor(line))
        return 0;
    int rc = scrape_add(&scraping->scrape, line, name, err);
    scraping->has_samples |= rc > 0;
    if (rc == 0 && scraping->has_samples && lines_unterminated(lines))
        return error_set(err, -EBADMSG, "it is truncated: its last line is cut short");
    return rc;
}

/* Like take_scraped(), for a line with a prefix from a ticket, grep or pdsh. The prefix's label
 * names the node, unless earlier log lines named no host. */
static int take_quoted(struct scraping *scraping, const struct lines *lines, struct span line,
                       const struct log_parser *parser, struct error *err)
{
    struct span label = span_of(parser->name);
    char node[NODE_NAME_SIZE];
    bool has_prefix = false;
    FOR_EACH_GPU_VENDOR (vendor)
        has_prefix |= span_find(line, vendor->series_prefix) != NULL;
    if (!has_prefix)
        return 0;
    while (!scrape_sample_vendor(line) && !scrape_is_heading(line))
        if (!log_prefix_take_lead(&line, &label))
            return 0;
    text_copy(node, sizeof node, parser->own_host ? span_of(parser->name) : label);
    return take_scraped(scraping, lines, line, node, err);
}

/* `scraping` is NULL for a node's own log. */
static int read_file(struct log_parser *parser, struct scraping *scraping, const char *path,
                     struct error *err)
{
    int fd = file_open(path, err);
    if (fd < 0)
        return fd;

    const char *title = file_title(path);
    AUTO(lines_close) struct lines *lines = lines_open(fd, title);
    AUTO_FREE struct log_skip *skip = xcalloc(1, sizeof *skip);
    struct span line;
    int rc;
    while ((rc = lines_next(lines, &line, err)) > 0) {
        bool may_be_scraped = scraping && scrape_may_start(line);
        rc = may_be_scraped ? take_scraped(scraping, lines, line, parser->name, err) : 0;
        if (rc == 0) {
            if (!lines_unterminated(lines))
                log_skip_add(skip, parser, line);
            else if (!log_parser_add(parser, line, true))
                return error_set(err, -EBADMSG,
                                 parser->one_node ? "%s " ENDS_CUT
                                                  : "%s is truncated: its last line is cut short",
                                 title);
            if (parser->overflowed)
                return error_set(err, -E2BIG, "%s exceeds the limit of %d hosts", title, HOSTS_MAX);
            if (scraping && parser->line.kind == LINE_BARE)
                rc = take_quoted(scraping, lines, line, parser, err);
        }
        if (rc < 0) {
            error_prefix(err, "%s", title);
            return rc;
        }
    }

    if (rc < 0)
        return rc;
    if (parser->section != SECTION_NONE && !parser->has_log_section)
        return error_set(err, -EBADMSG, "%s is truncated: the bug report ends before its logs",
                         title);
    parser->end_ms = time_of_line(lines_last(lines), &parser->calendar);
    if (parser->recognised || (scraping && (scraping->has_headings || scraping->has_samples)))
        return 0;
    if (lines_seem_binary(lines))
        return error_set(err, -EILSEQ, "%s is binary, not a kernel log", title);
    if (span_empty(lines_last(lines)))
        return refuse_empty(parser, title, err);
    return error_set(err, -ENOMSG, "%s " NOT_A_LOG, title);
}

static int read_source(struct log_parser *parser, struct scraping *scraping, const char *path,
                       const char *root, struct error *err)
{
    struct stat status;
    if (strcmp(path, "-") == 0 || stat(path, &status) < 0 || S_ISREG(status.st_mode))
        return read_file(parser, scraping, path, err);
    if (S_ISDIR(status.st_mode))
        return error_set(err, -EISDIR, "%s is a directory; name the logs in it", path);
    if (S_ISCHR(status.st_mode))
        return read_device(parser, path, root, err);
    if (parser->one_node)
        return error_set(err, -EINVAL, "%s is neither a file nor the kernel's log device", path);
    return read_file(parser, scraping, path, err);
}

void log_add_advice(int rc, struct error *err)
{
    if (rc == -EPERM || rc == -EACCES)
        text_append(err->text, sizeof err->text,
                    "; run as root, or set kernel_log to a log that you may read");
}

/* A few metrics quoted beside a log, as in a ticket, need not have the coverage of a full scrape. A
 * log that names no host may belong to any node. */
static int keep_scrape(struct log_reader *reader, struct scraping *scraping,
                       const struct log_parser *parser, struct error *err)
{
    bool may_quote = parser->recognised && !scraping->has_headings;
    if (!may_quote && !scraping->scrape.nodes.count &&
        (scraping->has_headings || scraping->has_samples))
        scrape_node(&scraping->scrape, span_of(parser->name));

    size_t position = 0;
    for (struct scraped_node *node;
         may_quote && (node = map_next(&scraping->scrape.nodes, &position));)
        if (parser->own_host || map_get(&reader->context.hosts.by_name, span_of(node->name)))
            node->telemetry.origin = FROM_EXCERPT;
    return scrape_merge(&reader->scrapes, &scraping->scrape, err);
}

/* Ends the file for its hosts, which are those with a line in segment `first` or later, and returns
 * their number. If the file had a kernel line from any host, it counts as a kernel log for them
 * all. A `problem` makes them blind. */
static size_t end_file(const struct log_parser *parser, uint32_t first, const char *problem)
{
    struct hosts *hosts = &parser->context->hosts;
    struct observer observer = parser->context->observer;
    uint64_t before = hosts->kernel_lines;
    size_t position = 0, count = 0;
    hosts->kernel_lines = 0;
    for (const struct host *host; (host = map_next(&hosts->by_name, &position));)
        hosts->kernel_lines += host->kernel_lines;

    position = 0;
    for (struct host *host; (host = map_next(&hosts->by_name, &position));) {
        if (host->segment < first)
            continue;
        count++;
        host->in_kernel_log |= hosts->kernel_lines > before;
        if (problem && !host->problem)
            host->problem = xstrdup(problem);
        if (parser->one_node || parser->end_ms == TIME_UNKNOWN)
            continue;
        struct observation tick = {OBSERVED_TICK, host->name, host->boots.boot,
                                   .time_ms = parser->end_ms};
        host->boots.ended_ms = parser->end_ms;
        observer.observe(observer.context, &tick);
    }
    return count;
}

/* `root` is NULL for a saved log. */
static int read_log(struct log_reader *reader, const char *path, const char *root, const char *name,
                    struct error *err)
{
    bool one_node = root != NULL;
    struct log_parser parser = {&reader->context, name, one_node,
                                .calendar.now_ms = reader->now_ms};
    log_parser_begin(&parser);
    uint32_t first_segment = parser.segment;

    struct scraping scraping = {{FROM_SAVED_SCRAPE}};
    int rc = read_source(&parser, one_node ? NULL : &scraping, path, root, err);
    struct error later;
    int kept = keep_scrape(reader, &scraping, &parser, rc < 0 ? &later : err);
    rc = rc < 0 ? rc : kept;
    scrape_clear(&scraping.scrape);
    if (one_node)
        log_add_advice(rc, err);

    if (parser.has_log_section && parser.own_host)
        parser.own_host->has_bug_report = true;
    size_t hosts = end_file(&parser, first_segment, rc < 0 ? err->text : NULL);
    bool unreported = rc < 0 ? !hosts : one_node;
    struct host *host = unreported ? log_parser_own_host(&parser) : NULL;
    if (host && rc < 0 && !host->problem)
        host->problem = xstrdup(err->text);
    if (host && may_be_empty(&parser, file_title(path)))
        host->in_kernel_log = true;
    return rc;
}

int log_read_saved(struct log_reader *reader, const char *path, const char *name, struct error *err)
{
    return read_log(reader, path, NULL, name, err);
}

void log_read_own(const struct policy *policy, struct observer observer, const char *path,
                  const char *root, const char *node)
{
    struct log_reader *reader = log_reader_new(policy, observer, clock_wall_ms());
    struct error in_coverage;
    read_log(reader, path, root, node, &in_coverage);
    log_reader_finish(reader);
}

int64_t log_first_time(const char *path, int64_t now_ms)
{
    struct stat status;
    struct error ignored; /* the error is reported when the file is read */
    bool regular = strcmp(path, "-") != 0 && stat(path, &status) == 0 && S_ISREG(status.st_mode);
    int fd = regular ? file_open(path, &ignored) : -1;
    if (fd < 0)
        return TIME_UNKNOWN;

    AUTO(lines_close) struct lines *lines = lines_open(fd, path);
    struct calendar calendar = {now_ms};
    struct span text;
    for (int i = 0; i < PEEKED_LINES_MAX && lines_next(lines, &text, &ignored) > 0; i++) {
        int64_t time_ms = time_of_line(text, &calendar);
        if (time_ms != TIME_UNKNOWN)
            return time_ms;
    }
    return TIME_UNKNOWN;
}

bool log_is_saved_copy(const char *path)
{
    struct stat status;
    if (strcmp(path, "-") == 0)
        return true;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return false;

    char bytes[4096];
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = file_fill(fd, bytes, sizeof bytes);
    struct span head = {bytes, bytes + (length > 0 ? length : 0)};
    if (span_starts(head, "\x1f\x8b") || span_starts(head, "\xef\xbb\xbf") ||
        (span_find(head, "\r") && !span_find(head, "\n")))
        return true;

    enum section section = SECTION_NONE;
    while (!span_empty(head)) {
        struct span line = span_trim(span_take_field(&head, '\n'));
        FOR_EACH_GPU_VENDOR (vendor)
            gpu_readers[vendor->id]->parse_report_heading(line, &section);
    }
    return section != SECTION_NONE;
}

int log_copy(const char *path, size_t limit, FILE *out, struct error *err)
{
    struct kmsg source = {path};
    struct stat status;
    int rc = kmsg_open(&source, err);
    if (rc < 0)
        return rc;

    if (fstat(source.fd, &status) == 0 && S_ISCHR(status.st_mode)) {
        for (struct span line; (rc = kmsg_next(&source, &line, err)) > 0;)
            fprintf(out, "%.*s\n", SPAN_ARGS(line));
    } else {
        /* fails for a shorter file, which is copied whole */
        lseek(source.fd, -(off_t)limit, SEEK_END);
        ssize_t got = 0;
        while ((size_t)ftell(out) < limit &&
               (got = read(source.fd, source.record, sizeof source.record)) > 0)
            fwrite(source.record, 1, (size_t)got, out);
        rc = got < 0 ? error_system(err, -errno, "cannot read %s", path) : 0;
    }
    close(source.fd);
    return rc;
}
