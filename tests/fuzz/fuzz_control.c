/* SPDX-License-Identifier: Apache-2.0 */
/* Fuzzes the agent's control requests. Each line is sent over a new connection to a socket in our
 * own folder. The node has one finding, and no probe or scheduler, so a command changes only its
 * state. */
#include "fuzz.h"

#include <sys/socket.h>
#include <unistd.h>

#include "engine/control.h"
#include "net/server.h"
#include "net/socket.h"

#define MARK "gpu.xid certain code=79 remedy=reboot subject=gpu/0000:3b:00.0"

static struct event_base *base;
static struct server *server;
static struct monitor *monitor;
static char *path;

static json_t *answer_of(const json_t *request)
{
    const char *command = request_text(request, "command");
    if (!command)
        return control_error("no command");
    if (control_is_operator_command(request))
        return control_operator_command(monitor, request, 0);
    if (strcmp(command, "leftovers") == 0)
        return control_leftovers(monitor, request);
    if (strcmp(command, "explain") == 0)
        return control_explain(monitor, request, true);
    return control_error("this agent does not know \"%.40s\"", command);
}

static void on_request(void *context UNUSED, const struct server_request *from)
{
    json_auto_t *request = json_loadb(from->first_line.at, span_len(from->first_line), 0, NULL);
    json_auto_t *answer = answer_of(request);
    json_auto_t *events = monitor_settle(monitor);
    AUTO_FREE char *text = json_dumps(answer, JSON_COMPACT);
    assert(text && events);
    server_send(server, from->client, span_of(text));
    server_finish(server, from->client);
}

static void ask(struct span line)
{
    AUTO_CLOSE int fd = socket_dial_unix(path, &(struct error){""});
    assert(fd >= 0);
    send(fd, line.at, span_len(line), MSG_DONTWAIT);
    send(fd, "\n", 1, MSG_DONTWAIT);
    event_base_loop(base, EVLOOP_NONBLOCK);

    char first = 0;
    bool answered = recv(fd, &first, 1, MSG_DONTWAIT) == 1 && first == '{';
    assert(answered == (span_len(line) < SERVER_REQUEST_MAX));
}

void fuzz(struct span input)
{
    if (!server) {
        base = xcheck(event_base_new());
        path = xasprintf("%s/agent.sock", fuzz_folder());
        server = server_new(base, socket_listen_unix(path, &(struct error){""}),
                            (struct server_role){false, on_request});
    }
    monitor = monitor_new(fuzz_config());
    monitor_watch(monitor, fuzz_config());
    monitor_adopt(monitor, span_of(MARK));
    while (!span_empty(input))
        ask(span_take_field(&input, '\n'));
    assert_state_valid(monitor_state(monitor));
    monitor_free(&monitor);
}
