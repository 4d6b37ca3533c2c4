/* SPDX-License-Identifier: Apache-2.0 */
#include "cmdline/agent_client.h"

#include <errno.h>
#include <sys/socket.h>

#include "base/text.h"
#include "config/overrides.h"
#include "engine/local_run.h"
#include "net/socket.h"

enum {
    ANSWER_WAIT_MS = 9000,
    EVENTS_EXPLAINED = 20,
};

void ask_add_settings(json_t *request, const struct run_config *config, bool recheck)
{
    if (json_object_set_new(request, "settings", overrides_describe(config)) == 0)
        json_object_set_new(request, "recheck", json_boolean(recheck));
}

int ask_recheck(const struct run_config *config, const json_t *answer, struct recheck *out,
                struct error *err)
{
    const json_t *agent_state = json_object_get(answer, "snapshot");
    if (!agent_state)
        return 0;
    int rc = recheck_run(out, config, json_object_get(answer, "differing"), agent_state, err);
    return rc < 0 ? rc : 1;
}

int ask_agent(const struct run_config *config, const json_t *request, FILE **out, struct error *err)
{
    int rc = socket_connect_unix(run_config_text(config, SETTING_SOCKET), ANSWER_WAIT_MS, out, err);
    if (rc < 0)
        return rc;
    AUTO_FREE char *text = xcheck(json_dumps(request, JSON_COMPACT));
    AUTO_FREE char *line = xasprintf("%s\n", text);
    send(fileno(*out), line, strlen(line), MSG_NOSIGNAL); /* a failure shows as no answer */
    return 0;
}

/* Takes over `answer`. */
static int accept_answer(json_t *answer, json_t **out, struct error *err)
{
    json_auto_t *owned = answer;
    if (!owned)
        return error_set(err, -EPROTO, "the agent's answer is not JSON");
    if (request_text(owned, "error"))
        return error_set(err, -EINVAL, "%s", request_text(owned, "error"));
    if (json_is_true(json_object_get(owned, "behind")))
        fputs("sickbay: warning: the history cannot be written, so the latest events may be "
              "missing; see sickbay status\n",
              stderr);
    *out = STEAL(owned);
    return 0;
}

static int receive_line(FILE *agent, json_t **out, struct error *err)
{
    AUTO_FREE char *line = NULL;
    size_t size = 0;
    if (getline(&line, &size, agent) > 0)
        return accept_answer(json_loads(line, 0, NULL), out, err);
    if (ferror(agent) && errno == EAGAIN)
        return error_set(err, -ETIMEDOUT, "the agent did not answer within %d s",
                         ANSWER_WAIT_MS / 1000);
    return error_set(err, -EPIPE, "the agent closed the connection");
}

int ask_receive(FILE *agent, json_t **out, struct error *err)
{
    json_auto_t *answer = NULL;
    int rc = receive_line(agent, &answer, err);
    if (rc < 0)
        return rc;
    const json_t *differing = json_object_get(answer, "differing");
    if (!differing || json_object_get(answer, "snapshot")) {
        *out = STEAL(answer);
        return 0;
    }

    AUTO_FREE char *names = overrides_list(differing);
    error_write(err, "this answer uses the agent's own %s; to use yours, run sickbay check", names);
    fprintf(stderr, "sickbay: warning: %s\n", error_printable(err).text);
    return receive_line(agent, out, err);
}

void ask_close(FILE **agent)
{
    if (*agent)
        fclose(STEAL(*agent));
}

int ask_agent_once(const struct run_config *config, const json_t *request, json_t **out,
                   struct error *err)
{
    AUTO(ask_close) FILE *agent = NULL;
    int rc = ask_agent(config, request, &agent, err);
    return rc < 0 ? rc : ask_receive(agent, out, err);
}

int ask(const struct run_config *config, const json_t *request, json_t **out, struct error *err)
{
    int rc = ask_agent_once(config, request, out, err);
    if (rc != -ENOENT)
        return rc;
    if (!local_run_is_possible(config)) {
        text_append(err->text, sizeof err->text, ", and %s is missing or not writable",
                    run_config_text(config, SETTING_STATE_DIR));
        return rc;
    }
    AUTO(local_run_end) struct local_run local = {0};
    rc = local_run_begin(&local, config, err);
    return rc < 0 ? rc : accept_answer(local_run_answer(&local, request), out, err);
}

static int explain(const struct run_config *config, json_t *request, json_t **out,
                   struct error *err)
{
    json_auto_t *with_settings = json_copy(request);
    json_auto_t *answer = NULL;
    AUTO(recheck_clear) struct recheck recheck = {0};
    ask_add_settings(with_settings, config, true);
    int rc = ask(config, with_settings, &answer, err);
    if (rc == 0)
        rc = ask_recheck(config, answer, &recheck, err);
    if (rc < 0)
        return rc;
    return accept_answer(rc ? control_explain(recheck.monitor, request, true) : STEAL(answer), out,
                         err);
}

int ask_explanation(const struct run_config *config, const char *target, json_t **out,
                    struct error *err)
{
    json_auto_t *request =
        json_pack("{ss ss* si}", "command", "explain", "target", target, "limit", EVENTS_EXPLAINED);
    int rc = explain(config, request, out, err);
    if (rc < 0)
        return rc;

    /* An agent with no history can still explain. */
    json_auto_t *history = NULL;
    struct error cause;
    json_object_set_new(request, "command", json_string("history"));
    if (ask(config, request, &history, &cause) == 0)
        json_object_update(*out, history);
    else
        fprintf(stderr, "sickbay: warning: no events are shown: %s\n",
                error_printable(&cause).text);
    return 0;
}
