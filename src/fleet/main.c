/* SPDX-License-Identifier: Apache-2.0 */
/* main: parses the command line of sickbay-fleet, and starts and stops its threads. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/task.h"
#include "base/text.h"
#include "cmdline/options.h"
#include "fleet/api/http.h"
#include "fleet/api/query.h"
#include "fleet/feed/feed.h"
#include "fleet/ingest/ingest.h"
#include "net/socket.h"

#define FLEET_OPTIONS                                                                     \
    (OPTION_BIT(OPTION_LISTEN) | OPTION_BIT(OPTION_DB) | OPTION_BIT(OPTION_TOKEN_FILE) |  \
     OPTION_BIT(OPTION_READ_TOKEN_FILE) | OPTION_BIT(OPTION_TLS_CERT) |                   \
     OPTION_BIT(OPTION_TLS_KEY) | OPTION_BIT(OPTION_FOLLOW) | OPTION_BIT(OPTION_SLURM) |  \
     OPTION_BIT(OPTION_RETENTION) | OPTION_BIT(OPTION_DEMO) | OPTION_BIT(OPTION_CONFIG) | \
     OPTION_BIT(OPTION_SET) | OPTION_BIT(OPTION_HELP) | OPTION_BIT(OPTION_VERSION))

enum {
    READERS = 2,
    SCHEDULER_FEEDS_MAX = 3,
};

static const char *address_of(const struct options *options)
{
    return options->values[OPTION_LISTEN] ?: "127.0.0.1:9743";
}

static int check_options(const struct options *options, struct error *err)
{
    if (options->operand_count)
        return error_set(err, -EINVAL, "it takes no command, only options; see --help");
    if (!option_given(options, OPTION_DB) && !option_given(options, OPTION_DEMO))
        return error_set(err, -EINVAL, "give --db FILE or --db postgresql://...; or try --demo");
    if (option_given(options, OPTION_TLS_CERT) != option_given(options, OPTION_TLS_KEY))
        return error_set(err, -EINVAL, "--tls-cert and --tls-key go together");
    return options_restrict(options, FLEET_OPTIONS, "it", err);
}

static int load_settings(struct fleet *fleet, const struct options *options, struct error *err)
{
    int rc = run_config_load(&fleet->config, options->config, options->assignments,
                       options->assignment_count, err)
                 ?: metric_set_load(&fleet->metrics, &fleet->config.settings, err)
                 ?: option_duration(options, OPTION_RETENTION, &fleet->retention_ms, err);
    if (rc == 0 && fleet->retention_ms < SECOND_MS)
        return error_set(err, -EINVAL, "--retention must be a second at least");
    return rc;
}

static int start_http(struct fleet *fleet, const struct options *options, struct http **out,
                      struct error *err)
{
    const char *const *values = options->values;
    struct http_setup setup = {
        .listener = socket_listen_tcp(address_of(options), err),
        .certificate_file = values[OPTION_TLS_CERT],
        .key_file = values[OPTION_TLS_KEY],
        .lines_per_second = settings_number(&fleet->config.settings, SETTING_FLEET_MAX_RATE),
    };
    if (setup.listener < 0)
        return setup.listener;
    int rc = access_load(&setup.access, values[OPTION_TOKEN_FILE], values[OPTION_READ_TOKEN_FILE],
                         setup.listener, err);
    if (rc == 0 && !setup.access.is_local && !setup.certificate_file)
        log_line("warning: without --tls-cert, tokens are sent unencrypted");
    return rc ?: ingest_prepare(fleet, option_given(options, OPTION_DEMO), err)
              ?: http_start(fleet, &setup, out, err);
}

/* Returns the number of feeds, or a negative errno. */
static int make_feeds(struct fleet *fleet, const struct options *options, struct feed *feeds,
                      struct error *err)
{
    if (option_given(options, OPTION_DEMO))
        return demo_feed(fleet, feeds, err) ?: 1;
    int count = 0;
    for (size_t i = 0; i < options->followed_count; i++)
        feeds[count++] = follow_feed(options->followed[i]);
    if (option_given(options, OPTION_SLURM)) /* the followed logs have the other events */
        feeds[count++] = slurm_feed(&fleet->config, options->followed_count > 0);
    if (run_config_flag(&fleet->config, SETTING_KUBERNETES_ENABLED))
        feeds[count++] = kubernetes_gone_feed(&fleet->config);
    if (run_config_flag(&fleet->config, SETTING_FLEET_EVICT))
        feeds[count++] = eviction_feed(&fleet->config);
    return count;
}

/* The reader threads start last, so that a demo's first answer already includes its history. */
static int serve(struct fleet *fleet, const struct options *options, struct error *err)
{
    sigset_t stop_signals;
    sigemptyset(&stop_signals);
    sigaddset(&stop_signals, SIGTERM);
    sigaddset(&stop_signals, SIGINT);
    pthread_sigmask(SIG_BLOCK, &stop_signals, NULL);

    struct http *http = NULL;
    int rc = start_http(fleet, options, &http, err);
    if (rc < 0)
        return rc;
    pthread_t threads[1 + READERS] = {thread_start(ingest_run, fleet)};
    AUTO_FREE struct feed *feeds =
        xcalloc(options->followed_count + SCHEDULER_FEEDS_MAX, sizeof *feeds);
    int feed_count = make_feeds(fleet, options, feeds, err);
    for (int i = 0; i < feed_count; i++)
        feed_start(&feeds[i], fleet);
    for (size_t i = 1; i < ARRAY_LEN(threads); i++)
        threads[i] = thread_start(query_run, fleet);

    if (feed_count >= 0) {
        log_line("serving %sat http%s://%s/",
                 option_given(options, OPTION_DEMO) ? "a SIMULATED cluster " : "",
                 option_given(options, OPTION_TLS_CERT) ? "s" : "", address_of(options));
        socket_notify_systemd("READY=1");
        sigwait(&stop_signals, &(int){0});
    }

    fleet->stopping = true;
    http_refuse_all(http);
    for (int i = 0; i < feed_count; i++)
        feed_stop(&feeds[i]);
    queue_close(&fleet->writes);
    queue_close(&fleet->reads);
    for (size_t i = 0; i < ARRAY_LEN(threads); i++)
        thread_join_or_exit(threads[i], EXIT_SUCCESS);
    http_free(&http);
    return feed_count < 0 ? feed_count : 0;
}

static int serve_with_temp_db(struct fleet *fleet, const struct options *options, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/sickbay-demo-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    int fd = mkstemp(path);
    if (fd < 0)
        return error_system(err, -errno, "cannot make %s", path);
    close(fd);
    fleet->database = path;
    int rc = serve(fleet, options, err);
    static const char *const suffixes[] = {"", "-wal", "-shm"};
    for (size_t i = 0; i < ARRAY_LEN(suffixes); i++) {
        AUTO_FREE char *file = xasprintf("%s%s", path, suffixes[i]);
        unlink(file);
    }
    return rc;
}

static int run(const struct options *options, struct error *err)
{
    if (option_given(options, OPTION_VERSION)) {
        options_print_version("sickbay-fleet");
        return 0;
    }
    if (option_given(options, OPTION_HELP)) {
        puts("Usage: sickbay-fleet --db FILE|URL [OPTION...]\n\n"
             "sickbay-fleet is an optional server that shows the health of a whole cluster.\n"
             "It stores the events that the nodes send, and serves a dashboard. It runs in the\n"
             "foreground. To try it with a simulated cluster, run sickbay-fleet --demo.");
        options_print_help(stdout, FLEET_OPTIONS);
        return 0;
    }

    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    struct fleet fleet = {.database = options->values[OPTION_DB],
                          .retention_ms = 90 * DAY_MS,
                          .writes = QUEUE_EMPTY,
                          .reads = QUEUE_EMPTY};
    int rc = check_options(options, err) ?: load_settings(&fleet, options, err)
                 ?: (fleet.database ? serve : serve_with_temp_db)(&fleet, options, err);
    metric_set_clear(&fleet.metrics);
    run_config_clear(&fleet.config);
    return rc;
}

int main(int argc, char **argv)
{
    text_init();
    AUTO(options_clear) struct options options = {0};
    struct error err;
    if (options_parse(&options, argc, argv, &err) == 0 && run(&options, &err) == 0)
        return 0;
    log_line("%s", err.text);
    return 3;
}
