/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/pages.h"

#include <stdlib.h>

#include "engine/privacy.h"
#include "judge/drill.h"
#include "judge/lifecycle.h"
#include "judge/repair_record.h"
#include "net/socket.h"
#include "show/metrics.h"

static bool is_stale(const struct pages *pages, struct page_copy *copy)
{
    uint64_t version = monitor_version(pages->monitor);
    if (copy->version != version)
        free(STEAL(copy->text));
    copy->version = version;
    return !copy->text;
}

const char *pages_report(struct pages *pages, enum report_format format, bool privileged)
{
    struct page_copy *copy = &(privileged ? pages->reports : pages->public_reports)[format];
    if (is_stale(pages, copy)) {
        struct report report = (privileged ? monitor_report : privacy_report)(pages->monitor);
        copy->text = report_render(&report, format);
    }
    return copy->text;
}

static const char *metrics_page(struct pages *pages)
{
    const struct monitor *monitor = pages->monitor;
    if (!is_stale(pages, &pages->metrics))
        return pages->metrics.text;

    double figures[FIGURE_COUNT] = {
        [FIGURE_PAUSED] = lifecycle_is_paused(monitor_state(monitor)),
        [FIGURE_DRILL] = drill_is_on(monitor_state(monitor)),
        [FIGURE_RELAPSES] = monitor_state(monitor)->watch.relapses,
        [FIGURE_REPAIR_ATTEMPTS] = repair_count_attempts(monitor_state(monitor)),
        [FIGURE_REPAIRING] = monitor_state(monitor)->repair.phase >= PHASE_EVICTING,
        [FIGURE_LOG_LINES] = (double)monitor_log_counts(monitor).lines,
        [FIGURE_LOG_GAPS] = (double)monitor_log_counts(monitor).gaps,
    };
    pages->add_figures(pages->context, figures);
    AUTO(node_report_clear) struct node_report node = {0};
    monitor_node_report(monitor, &node);

    size_t length = 0;
    FILE *out = xcheck(open_memstream(&pages->metrics.text, &length));
    show_metrics(out, &node, figures);
    gpu_poller_export(pages->gpu_poller, out);
    fclose(out);
    return pages->metrics.text;
}

static void on_request(void *context, const struct server_request *request)
{
    struct pages *pages = context;
    struct span rest = request->first_line;
    struct span method = span_take_field(&rest, ' '), target = span_take_field(&rest, ' ');
    struct span path = span_take_field(&target, '?');
    const char *status = "200 OK", *type = "text/plain; charset=utf-8";
    const char *body = "There are /metrics, /healthz and /api/v1/report.\n";

    if (!span_starts(rest, "HTTP/1.")) {
        status = "400 Bad Request";
    } else if (!span_equals(method, "GET") && !span_equals(method, "HEAD")) {
        status = "405 Method Not Allowed";
    } else if (span_equals(path, "/metrics")) {
        type = METRICS_CONTENT_TYPE;
        body = metrics_page(pages);
    } else if (span_equals(path, "/api/v1/report")) {
        type = "application/json";
        body = pages_report(pages, FORMAT_JSON, false);
    } else if (span_equals(path, "/healthz")) {
        body = "ok\n"; /* any answer shows that the event loop is running */
    } else {
        status = "404 Not Found";
    }

    AUTO_FREE char *head = xasprintf(
        "HTTP/1.1 %s\r\nContent-Type: %s\r\nContent-Length: %zu\r\n"
        "Allow: GET, HEAD\r\nX-Content-Type-Options: nosniff\r\nConnection: close\r\n\r\n",
        status, type, strlen(body));
    server_send(pages->server, request->client, span_of(head));
    if (!span_equals(method, "HEAD"))
        server_send(pages->server, request->client, span_of(body));
    server_finish(pages->server, request->client);
}

int pages_listen(struct pages *pages, struct event_base *base, struct error *err)
{
    if (pages->server)
        return 0;
    int fd =
        socket_listen_tcp(run_config_text(monitor_config(pages->monitor), SETTING_LISTEN), err);
    if (fd < 0)
        return fd;
    pages->server = server_new(base, fd, (struct server_role){true, on_request, pages});
    return 0;
}

void pages_clear(struct pages *pages)
{
    server_free(STEAL(pages->server));
    for (size_t i = 0; i < FORMAT_COUNT; i++) {
        free(STEAL(pages->reports[i].text));
        free(STEAL(pages->public_reports[i].text));
    }
    free(STEAL(pages->metrics.text));
}
