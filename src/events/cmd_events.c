/* SPDX-License-Identifier: Apache-2.0 */
/* cmd_events: `sickbay events`, which turns event logs into totals, a page or matching lines. */
#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "cmdline/command.h"
#include "events/dashboard.h"
#include "events/event_log.h"
#include "show/json.h"

#define RANGE_OPTIONS (OPTION_BIT(OPTION_FROM) | OPTION_BIT(OPTION_TO))

enum {
    EXIT_NO_MATCH = 1,
    WARNINGS_MAX = 20,
    ESCAPE_LENGTH = 4, /* of a byte that text_clean() writes as \xhh */
};

struct pass {
    struct event_log log;
    int64_t from_ms, to_ms; /* TIME_UNKNOWN for no limit */
    uint64_t taken, undated;

    /* Exactly one of these two is set. */
    struct tally *tally;
    const struct filter *filter;
    bool to_terminal;
};

static void print_event(const struct logged_event *event, bool to_terminal)
{
    struct span text = event->text;
    AUTO_FREE char *joined = NULL, *clean = NULL;
    if (span_find(text, "\n")) {
        joined = xcheck(json_dumps(event->json, JSON_REAL_PRECISION(15)));
        text = span_of(joined);
    }
    if (to_terminal) {
        size_t size = (span_len(text) + 1) * ESCAPE_LENGTH;
        clean = xcalloc(size, 1);
        text_clean(clean, size, text);
        text = span_of(clean);
    }
    printf("%.*s\n", SPAN_ARGS(text));
}

static bool is_in_range(const struct pass *pass, int64_t time_ms)
{
    if (time_ms == TIME_UNKNOWN)
        return !pass->from_ms && !pass->to_ms;
    return time_ms >= pass->from_ms && (!pass->to_ms || time_ms < pass->to_ms);
}

static void take_event(void *context, const struct logged_event *event)
{
    struct pass *pass = context;
    pass->undated += event->time_ms == TIME_UNKNOWN;
    if (!is_in_range(pass, event->time_ms) ||
        (pass->filter && !filter_matches(pass->filter, event->json)))
        return;
    pass->taken++;
    if (pass->tally)
        tally_add_event(pass->tally, event->json, event->time_ms);
    else
        print_event(event, pass->to_terminal);
}

static void warn_of_line(void *context, const struct error *why)
{
    const struct pass *pass = context;
    if (pass->log.bad_lines <= WARNINGS_MAX)
        print_failure(why);
}

static void warn_of_skipped(const struct pass *pass)
{
    bool ranged = pass->from_ms || pass->to_ms;
    if (pass->log.bad_lines > WARNINGS_MAX)
        fprintf(stderr, "sickbay: and %" PRIu64 " more were skipped\n",
                pass->log.bad_lines - WARNINGS_MAX);
    if (pass->undated && (ranged || pass->tally))
        fprintf(stderr, "sickbay: warning: %" PRIu64 " event%s had no RFC 3339 datetime: %s\n",
                pass->undated, plural(pass->undated),
                ranged ? "left out of the range" : "counted in the totals, but not in the charts");
    if (!pass->log.events)
        fputs("sickbay: warning: no events were found; each is a JSON object\n", stderr);
}

static int read_bound(const char *typed, const char *option, int64_t *out_ms, struct error *err)
{
    if (typed && (*out_ms = event_time_parse(span_of(typed))) == TIME_UNKNOWN)
        return error_set(err, -EINVAL, "%s: \"%.40s\" is not a time such as 2026-03-11T09:00:00Z",
                         option, typed);
    return 0;
}

static int read_files(const struct call *call, struct pass *pass, struct error *err)
{
    const char *const *values = call->options->values;
    if (!call->count)
        return error_set(err, -EINVAL, "name a log of events, or - for standard input");
    if (read_bound(values[OPTION_FROM], "--from", &pass->from_ms, err) < 0 ||
        read_bound(values[OPTION_TO], "--to", &pass->to_ms, err) < 0)
        return -EINVAL;
    if (pass->to_ms && pass->from_ms >= pass->to_ms)
        return error_set(err, -EINVAL, "--from must be before --to");

    int rc = 0;
    pass->log = (struct event_log){take_event, warn_of_line, pass};
    for (size_t i = 0; i < call->count && rc == 0; i++)
        rc = event_log_read(&pass->log, call->operands[i], err);
    if (rc == 0)
        warn_of_skipped(pass);
    return rc;
}

static int match(const struct call *call)
{
    AUTO(filter_free) struct filter *filter = NULL;
    struct error err;
    if (options_restrict(call->options,
                         CONFIG_OPTIONS | RANGE_OPTIONS | OPTION_BIT(OPTION_FILTER) |
                             OPTION_BIT(OPTION_JSON),
                         "events --match", &err) < 0)
        return fail(call->options, &err);
    if (filter_compile(call->options->values[OPTION_FILTER], &filter, &err) < 0)
        return fail_with(call->options, "--match: %s", err.text);

    struct pass pass = {.filter = filter, .to_terminal = isatty(STDOUT_FILENO)};
    if (read_files(call, &pass, &err) < 0)
        return fail(call->options, &err);
    return pass.taken ? EXIT_OK : EXIT_NO_MATCH;
}

static int render(const struct call *call, const struct metric_set *set, struct error *err)
{
    const char *form = call->options->values[OPTION_RENDER];
    if (strcmp(form, "cloudformation") != 0)
        return error_set(err, -EINVAL, "--render %.40s: the only form is cloudformation", form);
    if (call->count)
        return error_set(err, -EINVAL, "events --render reads no file");

    json_t *template = NULL;
    if (options_restrict(call->options,
                         CONFIG_OPTIONS | OPTION_BIT(OPTION_RENDER) | OPTION_BIT(OPTION_JSON),
                         "events --render", err) < 0 ||
        cloudformation_make(set, &template, err) < 0)
        return -EINVAL;
    show_json(stdout, template);
    return 0;
}

/* "--html *.events" is an easy mistake, and would overwrite the first log. */
static bool looks_like_log(const char *path)
{
    struct stat info;
    FILE *file = stat(path, &info) == 0 && S_ISREG(info.st_mode) ? fopen(path, "re") : NULL;
    if (!file)
        return false;
    int first = fgetc(file);
    fclose(file);
    return first == '{' || first == 0x1f || is_digit((char)first);
}

static int write_page(const char *path, const json_t *dashboard, struct error *err)
{
    if (strcmp(path, "-") == 0) {
        dashboard_write_html(stdout, dashboard);
        return 0;
    }
    if (looks_like_log(path))
        return error_set(err, -EEXIST, "--html %s: that looks like a log; name a new file", path);
    FILE *out = fopen(path, "we");
    if (!out)
        return error_system(err, -errno, "cannot write %s", path);
    dashboard_write_html(out, dashboard);
    bool failed = ferror(out);
    return fclose(out) != 0 || failed ? error_system(err, -errno, "cannot write %s", path) : 0;
}

static int count(const struct call *call, const struct metric_set *set, struct error *err)
{
    AUTO(tally_clear) struct tally tally;
    tally_init(&tally, set);
    struct pass pass = {.tally = &tally};
    int rc = read_files(call, &pass, err);
    if (rc < 0)
        return rc;

    const char *page = call->options->values[OPTION_HTML];
    json_auto_t *dashboard = dashboard_json(&tally);
    json_object_update_new(dashboard, json_pack("{sI sI sI}", "events", (json_int_t)pass.taken,
                                                "bad_lines", (json_int_t)pass.log.bad_lines,
                                                "text_lines", (json_int_t)pass.log.text_lines));
    if (page && ((rc = write_page(page, dashboard, err)) < 0 || strcmp(page, "-") == 0))
        return rc;

    if (call->options->json) {
        show_json(stdout, json_incref(dashboard));
    } else {
        dashboard_write_text(stdout, &tally);
        printf("%" PRIu64 " event%s; %" PRIu64 " bad line%s, and %" PRIu64 " of plain text.\n",
               pass.taken, plural(pass.taken), pass.log.bad_lines, plural(pass.log.bad_lines),
               pass.log.text_lines);
    }
    return 0;
}

static int run_events(const struct call *call)
{
    if (option_given(call->options, OPTION_FILTER))
        return match(call);

    AUTO(metric_set_clear) struct metric_set set = {0};
    struct error err;
    if (metric_set_load(&set, &call->config->settings, &err) < 0 ||
        (option_given(call->options, OPTION_RENDER) ? render : count)(call, &set, &err) < 0)
        return fail(call->options, &err);
    return EXIT_OK;
}

const struct command events_command = {
    .name = "events",
    .operands = "[FILE...]",
    .group = GROUP_CONNECT,
    .summary = "summarize or search a cluster's event logs",
    .help = "Reads event logs of sickbay and of AWS ParallelCluster, and prints the total of\n"
            "each metric. The logs can be in any order, and can be exports from CloudWatch. A\n"
            "line that cannot be read is reported and skipped.\n\n"
            "With --match, it prints the matching events instead. The exit status is then 0\n"
            "if any event matched, and 1 if none did.",
    .examples = {"sickbay events cluster.events",
                 "sickbay events --match '{ $.detail.count > 2 }' cluster.events"},
    .options = CONFIG_OPTIONS | RANGE_OPTIONS | OPTION_BIT(OPTION_JSON) |
               OPTION_BIT(OPTION_FILTER) | OPTION_BIT(OPTION_HTML) | OPTION_BIT(OPTION_RENDER),
    .operands_max = SIZE_MAX,
    .run = run_events,
};
