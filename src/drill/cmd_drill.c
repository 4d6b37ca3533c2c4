/* SPDX-License-Identifier: Apache-2.0 */
/* cmd_drill: the command that simulates a failure, checks its effects, and ends it. */
#include <errno.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/json_path.h"
#include "base/text.h"
#include "cmdline/agent_client.h"
#include "cmdline/command.h"
#include "drill/drill_agent.h"
#include "drill/steps.h"
#include "show/json.h"

#define TIMEOUT_MS (30 * SECOND_MS)
#define SPARE_MS (15 * SECOND_MS) /* for a slow last reading */

enum {
    LAST_WRITE_S = 1 /* how long a dead agent's last write may take to reach the scheduler */
};

struct drill_session {
    const struct call *call;
    struct drill_run run;
    FILE *connection; /* the drill lasts while this is open */
    int64_t timeout_ms, hold_ms;
    int64_t began_ms, began_wall_ms;
    enum step_id printed;
    char cut_short[256]; /* why it did not last for hold_ms; or empty */
};

static void drill_session_clear(struct drill_session *session)
{
    ask_close(&session->connection);
    drill_run_clear(&session->run);
}

static int64_t elapsed_ms(const struct drill_session *session)
{
    return clock_uptime_ms() - session->began_ms;
}

/* The caller owns *out. */
static int make_request(struct drill_session *session, json_t **out, struct error *err)
{
    const struct call *call = session->call;
    const struct drill_kind *kind = call->count ? drill_kind_find(call->operands[0]) : NULL;
    if (!kind)
        return error_set(err, -EINVAL, "name a drill: " DRILL_KIND_NAMES);

    uint64_t code = 0;
    size_t next = kind->rule == RULE_XID ? 2 : 1;
    if (kind->rule == RULE_XID &&
        (call->count < next || !span_to_number(span_of(call->operands[1]), &code)))
        return error_set(err, -EINVAL, "drill xid needs a code, as in: drill xid 79");
    if (call->count > next + 1)
        return error_set(err, -EINVAL, "drill %s does not take \"%.80s\"", kind->name,
                         call->operands[next + 1]);
    if (option_duration(call->options, OPTION_TIMEOUT, &session->timeout_ms, err) < 0 ||
        option_duration(call->options, OPTION_FOR, &session->hold_ms, err) < 0)
        return -EINVAL;

    char place[SUBJECT_SIZE], user[80];
    text_clean(place, sizeof place, span_of(call->count > next ? call->operands[next] : ""));
    text_clean(user, sizeof user, span_of(call_user() ?: ""));
    int64_t for_ms = MAX(session->timeout_ms, session->hold_ms);
    if (for_ms < DRILL_MAX_MS) /* the agent refuses more */
        for_ms = MIN(for_ms + SPARE_MS, DRILL_MAX_MS);
    // clang-format off
    *out = json_pack("{ss ss sI ss sI sb ss}",
        "command", "drill",
        "kind", kind->name,
        "code", (json_int_t)MIN(code, UINT32_MAX),
        "place", place,
        "for_ms", (json_int_t)for_ms,
        "force", option_given(call->options, OPTION_FORCE),
        "user", user);
    // clang-format on
    return 0;
}

/* Returns whether the agent runs as root or as our user. Only then is it safe to use the paths
 * that it sends, because that gives it no new rights. */
static bool ask_progress(struct drill_session *session)
{
    struct drill_run *run = &session->run;
    json_auto_t *request = json_pack("{ss sb}", "command", "drill", "progress", true);
    AUTO(ask_close) FILE *agent = NULL;
    json_t *answer = NULL;
    struct ucred peer = {.uid = (uid_t)-1};
    if (ask_agent(session->call->config, request, &agent, &run->agent.error) == 0) {
        getsockopt(fileno(agent), SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
        ask_receive(agent, &answer, &run->agent.error);
    }
    drill_answer_set(&run->agent, answer);

    if (run->started && !drill_run_ended(run) && json_path_at(answer, "finding")) {
        json_decref(run->finding);
        run->finding = json_incref(json_path_at(answer, "finding"));
    }
    return peer.uid == 0 || peer.uid == geteuid();
}

static int begin(struct drill_session *session, const json_t *request, struct error *err)
{
    struct drill_run *run = &session->run;
    struct drill_observer *observer = &run->observer;
    bool trusted = ask_progress(session);
    if (!run->agent.reply)
        return error_set(err, -EIO, "%s", run->agent.error.text);

    drill_observer_init(observer, &session->call->config->settings,
                        json_path_at(run->agent.reply, "brief"), trusted);
    drill_observer_read_schedulers(observer);
    run->node_before = json_incref(observer->node.reply);
    if (json_is_true(json_path_at(observer->drain.reply, "out")))
        return error_set(err, -EBUSY, "%s is out of service already: %.300s",
                         observer->slurm_name.text,
                         json_path_text(observer->drain.reply, "reason"));

    session->began_ms = clock_uptime_ms();
    session->began_wall_ms = clock_wall_ms();
    int rc = ask_agent(session->call->config, request, &session->connection, err)
                 ?: ask_receive(session->connection, &run->started, err);
    if (rc == -EPIPE) { /* the agent may have started the drill before it exited */
        sleep(LAST_WRITE_S);
        drill_observer_read_schedulers(observer);
        drill_undo(observer, err);
    }
    return rc;
}

/* Prints the steps in order, up to the first that has no result yet. */
static void print_steps(struct drill_session *session)
{
    static const char *const words[] = {
        [STEP_PASSED] = "ok", [STEP_NOT_APPLICABLE] = "n/a", [STEP_FAILED] = "FAILED"};
    const struct drill_step *steps = session->run.steps;
    for (; session->printed < STEP_COUNT && steps[session->printed].result; session->printed++) {
        const struct drill_step *step = &steps[session->printed];
        char time[16] = "";
        if (step->result != STEP_NOT_APPLICABLE)
            text_format(time, sizeof time, "%.1fs", (double)step->after_ms / SECOND_MS);
        if (!session->call->options->json)
            printf("%8s  %-15s  %-6s  %s\n", time, drill_step_name(session->printed),
                   words[step->result], error_printable(&step->detail).text);
    }
    fflush(stdout);
}

/* Polls quickly at first and then more slowly, because each poll is a request to the scheduler. */
static void wait_to_poll(int64_t waited_ms)
{
    usleep((useconds_t)MIN(MAX(waited_ms / 10, 100), SECOND_MS) * 1000);
}

static void follow_failure(struct drill_session *session)
{
    struct drill_run *run = &session->run;
    AUTO_FREE char *late = xasprintf("waited %s", duration_format(session->timeout_ms).text);
    while (session->printed < STEP_RETURN) {
        bool is_late = elapsed_ms(session) >= session->timeout_ms;
        ask_progress(session);
        drill_step_review(run, STEP_DETECTED, elapsed_ms(session), drill_run_ended(run));
        drill_observer_read_schedulers(&run->observer);
        if (run->steps[STEP_FLEET].result == STEP_PENDING)
            drill_observer_read_fleet(&run->observer);

        const char *stop_reason = drill_run_ended(run) ?: is_late ? late : NULL;
        for (enum step_id id = 0; id < STEP_RETURN; id++)
            drill_step_review(run, id, elapsed_ms(session), stop_reason);
        print_steps(session);
        if (session->printed < STEP_RETURN)
            wait_to_poll(elapsed_ms(session));
    }
    while (elapsed_ms(session) < session->hold_ms && !drill_run_ended(run)) {
        wait_to_poll(elapsed_ms(session));
        ask_progress(session);
    }
    if (elapsed_ms(session) < session->hold_ms)
        text_clean(session->cut_short, sizeof session->cut_short, span_of(drill_run_ended(run)));
    if (session->cut_short[0] && !session->call->options->json)
        printf("It has ended before --for: %s\n", session->cut_short);
}

static void follow_return(struct drill_session *session)
{
    struct drill_run *run = &session->run;
    int64_t ended_ms = elapsed_ms(session);
    ask_close(&session->connection);
    if (!run->agent.reply)
        sleep(LAST_WRITE_S);
    for (;;) {
        int64_t waited_ms = elapsed_ms(session) - ended_ms;
        struct error stop_reason;
        error_write(&stop_reason, "waited %s", duration_format(session->timeout_ms).text);
        ask_progress(session);
        drill_observer_read_schedulers(&run->observer);
        if (!run->agent.reply) {
            if (drill_undo(&run->observer, &stop_reason) < 0)
                error_prefix(&stop_reason,
                             "the agent is not running, and this command cannot undo the drill");
            drill_observer_read_schedulers(&run->observer);
        }
        drill_step_review(run, STEP_RETURN, elapsed_ms(session),
                          waited_ms >= session->timeout_ms ? stop_reason.text : NULL);
        if (run->steps[STEP_RETURN].result)
            break;
        wait_to_poll(waited_ms);
    }
    print_steps(session);
}

static json_t *timeline_json(const struct drill_session *session, const json_t *failed)
{
    const struct drill_run *run = &session->run;
    json_t *steps = json_array();
    for (enum step_id id = 0; id < STEP_COUNT; id++) {
        const struct drill_step *step = &run->steps[id];
        json_t *seconds = step->result == STEP_NOT_APPLICABLE
                              ? json_null()
                              : json_real((double)step->after_ms / SECOND_MS);
        json_array_append_new(steps,
                              json_pack("{ss ss so ss}", "step", drill_step_name(id), "result",
                                        step_result_names[step->result], "seconds", seconds,
                                        "detail", error_printable(&step->detail).text));
    }
    // clang-format off
    return json_pack("{si ss ss so ss sb sO ss? so sO?}",
        "schema", 1,
        "drill", session->call->operands[0],
        "node", run->observer.node_name,
        "began", time_json(session->began_wall_ms),
        "expires", json_path_text(run->started, "expires"),
        "passed", !json_array_size(failed),
        "failed", failed,
        "cut_short", session->cut_short[0] ? session->cut_short : NULL,
        "steps", steps,
        "finding", run->finding);
    // clang-format on
}

static int print_result(const struct drill_session *session)
{
    json_auto_t *failed = json_array();
    struct error verdict = {"the drill failed at"};
    for (enum step_id id = 0; id < STEP_COUNT; id++) {
        if (session->run.steps[id].result != STEP_FAILED)
            continue;
        text_append(verdict.text, sizeof verdict.text, "%s %s", json_array_size(failed) ? "," : ":",
                    drill_step_name(id));
        json_array_append_new(failed, json_string(drill_step_name(id)));
    }

    if (session->call->options->json)
        show_json(stdout, timeline_json(session, failed));
    else if (!json_array_size(failed))
        puts("The drill passed.");
    if (json_array_size(failed))
        print_failure(&verdict);
    return json_array_size(failed) ? EXIT_INCOMPLETE : EXIT_OK;
}

static int run_drill(const struct call *call)
{
    AUTO(drill_session_clear) struct drill_session session = {call, .timeout_ms = TIMEOUT_MS};
    json_auto_t *request = NULL;
    struct error err;
    if (make_request(&session, &request, &err) < 0 || begin(&session, request, &err) < 0)
        return fail(call->options, &err);

    error_write(&err, "Drill of %s on %s. It expires by %s.", call->operands[0],
                session.run.observer.node_name, json_path_text(session.run.started, "expires"));
    if (!call->options->json)
        puts(error_printable(&err).text);
    follow_failure(&session);
    follow_return(&session);
    return print_result(&session);
}

const struct command drill_command = {
    .name = "drill",
    .operands = "KIND",
    .group = GROUP_SETUP,
    .summary = "simulate a failure, to test that the node is taken out",
    .help = "Gives a simulated failure to the agent (sickbayd), which really takes the node\n"
            "out of service. The drill checks each step in the scheduler, and then returns\n"
            "the node to service. With --for, the node stays out for at least that long. No\n"
            "hardware or running job is touched. KIND is one of:\n\n"
            "  gpu-lost [GPU]      a GPU falls off the PCI bus\n"
            "  xid CODE [GPU]      the driver reports an Xid error\n"
            "  driver-hang [GPU]   a call to the driver does not return\n"
            "  link-down [PORT]    a network port is down\n"
            "  stall [PATH]        the node's jobs are stalled on a filesystem\n\n"
            "GPU is a PCI address or a UUID. The default is the first GPU.\n\n"
            "Exit status: 0 passed, 1 a step did not happen, 3 the drill did not start.",
    .examples = {"sudo sickbay drill gpu-lost"},
    .options = CONFIG_OPTIONS | OPTION_BIT(OPTION_JSON) | OPTION_BIT(OPTION_FOR) |
               OPTION_BIT(OPTION_TIMEOUT) | OPTION_BIT(OPTION_FORCE),
    .operands_max = 3,
    .run = run_drill,
};
