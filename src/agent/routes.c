/* SPDX-License-Identifier: Apache-2.0 */
/* routes: answers the requests on the agent's Unix socket, and opens its HTTP port. */
#include "agent/agent.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"
#include "config/overrides.h"
#include "engine/agent_state.h"
#include "engine/control.h"
#include "engine/logger.h"
#include "engine/privacy.h"
#include "judge/lifecycle.h"
#include "net/socket.h"

enum {
    ANSWER_WAIT_MS = 7000, /* for the probe to stop or to read again, or for a drain */
    LISTEN_RETRY_MS = 10000,
};

enum waiter_kind {
    WAITS_FOR_EVENTS,
    WAITS_TO_RUN, /* the command runs once the GPUs and the host have been read again */
    WAITS_FOR_PROBE,
    WAITS_FOR_HISTORY,
    WAITS_FOR_DRAIN,
};

/* A client whose answer comes later. */
struct waiter {
    client_id client; /* 0 if this entry is free */
    enum waiter_kind kind;
    enum report_format format;
    json_t *pending; /* its request, or its answer so far */
    uid_t uid;
    bool privileged;
    uint64_t round_count;
    int64_t deadline_ms;
};

struct routes {
    struct agent *agent;
    int socket_fd; /* until the server takes it */
    struct server *control;
    int64_t listen_again_ms;
    struct waiter waiters[SERVER_CLIENTS_MAX];
};

/* Takes over `answer`. */
static bool send_answer(struct routes *routes, client_id client, json_t *answer)
{
    AUTO_FREE char *text = xcheck(json_dumps(answer, JSON_COMPACT));
    json_decref(answer);
    return server_send(routes->control, client, span_of(text)) &&
           server_send(routes->control, client, span_of("\n"));
}

static void finish(struct routes *routes, client_id client, json_t *answer)
{
    send_answer(routes, client, answer);
    server_finish(routes->control, client);
}

static void release(struct waiter *waiter)
{
    json_decref(waiter->pending);
    *waiter = (struct waiter){0};
}

/* There are as many entries as clients, so one is free or belongs to a client that has left. */
static void add_waiter(struct routes *routes, struct waiter waiter)
{
    struct waiter *entry = routes->waiters;
    while (entry < &routes->waiters[SERVER_CLIENTS_MAX - 1] &&
           server_has(routes->control, entry->client))
        entry++;
    release(entry);
    *entry = waiter;
}

static json_t *status_answer(struct routes *routes, enum report_format format, bool privileged)
{
    return json_pack("{ss ss}", "status",
                     status_names[monitor_report(routes->agent->monitor).status], "output",
                     pages_report(&routes->agent->pages, format, privileged));
}

static void answer_status(struct routes *routes, const struct server_request *from,
                          const json_t *request)
{
    client_id client = from->client;
    const char *name = request_text(request, "format");
    int format = name ? text_index(report_format_names, name) : FORMAT_JSON;
    if (format < 0) {
        finish(routes, client, control_error("unknown format"));
    } else if (json_is_true(json_object_get(request, "watch"))) {
        server_keep_open(routes->control, client);
        send_answer(routes, client, status_answer(routes, format, from->privileged));
        add_waiter(routes, (struct waiter){client, WAITS_FOR_EVENTS, format,
                                           .privileged = from->privileged});
    } else {
        finish(routes, client, status_answer(routes, format, from->privileged));
    }
}

static void answer_gpus(struct routes *routes, const struct server_request *from)
{
    json_t *answer = gpu_poller_answer(routes->agent->gpu_poller);
    if (!from->privileged)
        privacy_filter_gpus(answer, from->uid);
    finish(routes, from->client, answer);
}

static bool judges_again(const json_t *request)
{
    int kind = text_index(operator_command_names, request_text(request, "command"));
    return kind == OPERATOR_CLEAR || kind == OPERATOR_ACCEPT;
}

/* Returns the answer. The node's status is added to it once the command has taken effect. */
static json_t *run_command(struct agent *agent, const json_t *request, uid_t uid)
{
    json_t *answer = control_operator_command(agent->monitor, request, uid);

    /* If the cause remains, the finding returns before the node is reported healthy. */
    if (!request_text(answer, "error") && judges_again(request)) {
        prober_judge_again(agent->prober);
        host_poller_judge_again(agent->host_poller);
    }
    return answer;
}

static void advance_admission(struct routes *routes, struct waiter *waiter)
{
    const struct drainer *drainer = agent_start_drainer(routes->agent);
    int64_t asked_ms = waiter->deadline_ms - ANSWER_WAIT_MS;
    if (drainer_admission(drainer, asked_ms) == ADMISSION_UNDECIDED &&
        loop_now_ms(routes->agent->loop) < waiter->deadline_ms)
        return;
    finish(routes, waiter->client, drainer_answer(drainer, asked_ms));
    release(waiter);
}

/* A healthy node is answered from memory. If a job arrives on a bad node, its drain may have been
 * lifted, so Slurm is asked. */
static void answer_admission(struct routes *routes, client_id client)
{
    struct waiter waiter = {client, WAITS_FOR_DRAIN,
                            .deadline_ms = loop_now_ms(routes->agent->loop) + ANSWER_WAIT_MS};
    advance_admission(routes, &waiter);
    if (!waiter.client)
        return;
    add_waiter(routes, waiter);
    drainer_read_now(agent_start_drainer(routes->agent));
    agent_settle(routes->agent);
}

static void answer_command(struct routes *routes, const struct server_request *from,
                           json_t *request)
{
    struct agent *agent = routes->agent;
    struct waiter waiter = {from->client, .round_count = prober_round_count(agent->prober),
                            .uid = from->uid,
                            .deadline_ms = loop_now_ms(routes->agent->loop) + ANSWER_WAIT_MS};

    if (judges_again(request)) { /* the operator may have fixed it since the last probe */
        waiter.kind = WAITS_TO_RUN;
        waiter.pending = json_incref(request);
        prober_read_now(agent->prober);
        host_poller_restart(agent->host_poller);
    } else {
        bool was_paused = lifecycle_is_paused(monitor_state(agent->monitor));
        waiter.kind = WAITS_FOR_PROBE;
        waiter.pending = run_command(agent, request, from->uid);
        if (was_paused != lifecycle_is_paused(monitor_state(agent->monitor)))
            prober_restart(agent->prober);
        else
            waiter.deadline_ms = 0;
    }
    add_waiter(routes, waiter);
    agent_settle(agent);
}

static void answer_drill(struct routes *routes, const struct server_request *from,
                         const json_t *request)
{
    struct agent *agent = routes->agent;
    const struct drainer *drainer = slurm_agent_drainer(agent->slurm_agent);
    agent_settle(agent); /* the command of the last drill may have just exited */
    if (json_is_true(json_object_get(request, "progress"))) {
        finish(routes, from->client, drill_agent_progress(&agent->drill_agent, drainer));
        return;
    }
    json_t *answer =
        drill_agent_begin(&agent->drill_agent, drainer, routes->control, from, request);
    agent_settle(agent);
    if (request_text(answer, "error"))
        finish(routes, from->client, answer);
    else if (send_answer(routes, from->client, answer))
        server_keep_open(routes->control, from->client);
}

static void start_query(struct routes *routes)
{
    for (size_t i = 0; i < SERVER_CLIENTS_MAX; i++) {
        struct waiter *waiter = &routes->waiters[i];
        if (!waiter->client || waiter->kind != WAITS_FOR_HISTORY)
            continue;
        struct store_query query = control_history_query(waiter->pending);
        query.filter = waiter->privileged ? NULL : privacy_filter_event;
        query.uid = waiter->uid;
        if (store_thread_start_query(routes->agent->store_thread, query, waiter->pending,
                                     waiter->client))
            *waiter = (struct waiter){0};
    }
}

static void answer_history(struct routes *routes, const struct server_request *from,
                           json_t *request)
{
    if (!store_thread_status(routes->agent->store_thread).loaded) {
        finish(routes, from->client,
               control_error("this agent keeps no history; sickbay status says why"));
        return;
    }
    add_waiter(routes,
               (struct waiter){from->client, WAITS_FOR_HISTORY, .pending = json_incref(request),
                               .uid = from->uid, .privileged = from->privileged});
    start_query(routes);
}

void routes_answer_query(struct routes *routes, uint64_t client, const char *events,
                         const struct error *failure)
{
    if (failure) {
        send_answer(routes, client, control_error("%s", failure->text));
    } else {
        const char *behind =
            store_thread_status(routes->agent->store_thread).failing ? ",\"behind\":true" : "";
        AUTO_FREE char *answer = xasprintf("{\"events\":%s%s}\n", events, behind);
        server_send(routes->control, client, span_of(answer));
    }
    server_finish(routes->control, client);
    start_query(routes);
}

static json_t *agent_state_answer(const struct agent *agent, bool privileged)
{
    struct latest_readings readings = prober_latest_readings(agent->prober);
    for (enum source source = 0; source < SOURCE_COUNT; source++)
        readings.items[source] = host_poller_items(agent->host_poller, source);
    return agent_state_save(agent->monitor, &readings, privileged);
}

/* If the client's "settings" differ from ours, a line before the answer lists them. If the client
 * asks to "recheck", that line also has a snapshot and is the whole answer. Only then does this
 * return true. */
static bool compare_settings(struct routes *routes, const struct server_request *from,
                             const json_t *request)
{
    const json_t *described = json_object_get(request, "settings");
    json_auto_t *differing = described ? overrides_compare(routes->agent->config, described) : NULL;
    if (!json_object_size(differing))
        return false;
    bool rechecks = json_is_true(json_object_get(request, "recheck"));
    send_answer(routes, from->client,
                json_pack("{sO so*}", "differing", differing, "snapshot",
                          rechecks ? agent_state_answer(routes->agent, from->privileged) : NULL));
    if (rechecks)
        server_finish(routes->control, from->client);
    return rechecks;
}

static void on_request(void *context, const struct server_request *from)
{
    struct routes *routes = context;
    const struct agent *agent = routes->agent;
    client_id client = from->client;
    json_auto_t *request = json_loadb(from->first_line.at, span_len(from->first_line), 0, NULL);
    const char *command = request_text(request, "command");
    bool needs_privilege =
        command && (control_is_operator_command(request) || strcmp(command, "admit") == 0 ||
                    strcmp(command, "leftovers") == 0 || strcmp(command, "drill") == 0);

    if (compare_settings(routes, from, request))
        return;
    if (!command)
        finish(routes, client, control_error("a request is a JSON object with a \"command\""));
    else if (needs_privilege && !from->privileged)
        finish(
            routes, client,
            control_error("permission denied: only root or the agent's own user may %s", command));
    else if (needs_privilege && !agent->is_ready)
        finish(routes, client,
               control_error("the agent is still reading the kernel log; try again"));
    else if (control_is_operator_command(request))
        answer_command(routes, from, request);
    else if (strcmp(command, "admit") == 0)
        answer_admission(routes, client);
    else if (strcmp(command, "leftovers") == 0)
        finish(routes, client, control_leftovers(agent->monitor, request));
    else if (strcmp(command, "drill") == 0)
        answer_drill(routes, from, request);
    else if (strcmp(command, "status") == 0)
        answer_status(routes, from, request);
    else if (strcmp(command, "gpus") == 0)
        answer_gpus(routes, from);
    else if (strcmp(command, "explain") == 0)
        finish(routes, client, control_explain(agent->monitor, request, from->privileged));
    else if (strcmp(command, "history") == 0)
        answer_history(routes, from, request);
    else
        finish(routes, client, control_error("this agent does not know \"%.40s\"", command));
}

/* On a paused node, a command waits until the driver is closed; otherwise, for one round. */
static bool probe_has_acted(const struct agent *agent, const struct waiter *waiter)
{
    return lifecycle_is_paused(monitor_state(agent->monitor))
               ? prober_has_closed_driver(agent->prober)
               : prober_round_count(agent->prober) != waiter->round_count;
}

static void advance_command(struct routes *routes, struct waiter *waiter)
{
    struct agent *agent = routes->agent;
    bool acted = probe_has_acted(agent, waiter);
    bool has_read = waiter->kind != WAITS_TO_RUN || host_poller_has_read_all(agent->host_poller);
    if (!(acted && has_read) && loop_now_ms(routes->agent->loop) < waiter->deadline_ms)
        return;

    if (waiter->kind == WAITS_TO_RUN) {
        json_auto_t *request = waiter->pending;
        *waiter = (struct waiter){waiter->client, WAITS_FOR_PROBE,
                                  .pending = run_command(agent, request, waiter->uid)};
        agent_settle(agent); /* it calls this function again, to answer */
        return;
    }
    if (!acted && waiter->deadline_ms && lifecycle_is_paused(monitor_state(agent->monitor)))
        json_object_set_new(
            waiter->pending, "error",
            json_string("paused, but the probe is stuck in the driver and still has it open"));
    json_object_set_new(waiter->pending, "saved",
                        json_boolean(store_thread_has_saved_all(agent->store_thread)));
    json_object_set_new(waiter->pending, "status",
                        json_string(status_names[monitor_report(agent->monitor).status]));
    finish(routes, waiter->client, STEAL(waiter->pending));
    release(waiter);
}

/* The agent must keep running even if another process has its port. */
static void listen_for_http(struct routes *routes)
{
    if (loop_now_ms(routes->agent->loop) < routes->listen_again_ms)
        return;
    struct error err;
    if (pages_listen(&routes->agent->pages, routes->agent->loop->base, &err) < 0 &&
        !routes->listen_again_ms)
        log_message("ERROR", "%s; going on without HTTP until that works", err.text);
    routes->listen_again_ms = loop_now_ms(routes->agent->loop) + LISTEN_RETRY_MS;
}

void routes_settled(struct routes *routes, bool has_events)
{
    if (!routes->control)
        return;
    listen_for_http(routes);
    for (size_t i = 0; i < SERVER_CLIENTS_MAX; i++) {
        struct waiter *waiter = &routes->waiters[i];
        if (waiter->kind == WAITS_TO_RUN || waiter->kind == WAITS_FOR_PROBE)
            advance_command(routes, waiter);
        else if (waiter->kind == WAITS_FOR_DRAIN)
            advance_admission(routes, waiter);
        else if (waiter->client && waiter->kind == WAITS_FOR_EVENTS && has_events &&
                 !send_answer(routes, waiter->client,
                              status_answer(routes, waiter->format, waiter->privileged)))
            release(waiter);
    }
}

int routes_new(struct agent *agent, struct routes **out, struct error *err)
{
    int fd = socket_listen_unix(run_config_text(agent->config, SETTING_SOCKET), err);
    if (fd < 0)
        return fd;
    *out = xcalloc(1, sizeof **out);
    (*out)->agent = agent;
    (*out)->socket_fd = fd;
    return 0;
}

void routes_open(struct routes *routes)
{
    if (routes->control)
        return;
    routes->control = server_new(routes->agent->loop->base, routes->socket_fd,
                                 (struct server_role){false, on_request, routes});
    listen_for_http(routes);
    socket_notify_systemd("READY=1");
}

void routes_free(struct routes *routes)
{
    if (!routes)
        return;
    unlink(run_config_text(routes->agent->config, SETTING_SOCKET));
    if (!routes->control)
        close(routes->socket_fd);
    server_free(routes->control);
    for (size_t i = 0; i < SERVER_CLIENTS_MAX; i++)
        release(&routes->waiters[i]);
    free(routes);
}
