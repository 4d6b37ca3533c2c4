/* SPDX-License-Identifier: Apache-2.0 */
/* cmd_drill: the command that rehearses a failure, follows it through the scheduler, and ends it.
 */
#include "drill/inject.h"

#include <errno.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/json_path.h"
#include "base/text.h"
#include "cmdline/agent_client.h"
#include "cmdline/command.h"
#include "drill/kinds.h"
#include "drill/steps.h"
#include "drill/undo.h"
#include "show/json.h"

#define TIMEOUT_MS (30 * SECOND_MS)
#define SPARE_MS (15 * SECOND_MS) /* for a slow last reading */

enum {
    LAST_WRITE_S = 1 /* in which one that an agent began as it died may still land */
};

struct rehearsal {
    const struct call *call;
    struct drill_run run;
    FILE *hold; /* the drill lasts while this is open */
    int64_t timeout_ms, hold_ms;
    int64_t began_ms, began_wall_ms;
    enum step_id printed;
    char cut_short[256]; /* why it did not last for hold_ms; or empty */
};

static void rehearsal_clear(struct rehearsal *rehearsal)
{
    ask_close(&rehearsal->hold);
    drill_run_clear(&rehearsal->run);
}

static int64_t elapsed_ms(const struct rehearsal *rehearsal)
{
    return clock_uptime_ms() - rehearsal->began_ms;
}

/* The caller owns *out. */
static int make_request(struct rehearsal *rehearsal, json_t **out, struct error *err)
{
    const struct call *call = rehearsal->call;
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
    if (option_duration(call->options, OPTION_TIMEOUT, &rehearsal->timeout_ms, err) < 0 ||
        option_duration(call->options, OPTION_FOR, &rehearsal->hold_ms, err) < 0)
        return -EINVAL;

    char place[SUBJECT_SIZE], user[80];
    text_clean(place, sizeof place, span_of(call->count > next ? call->operands[next] : ""));
    text_clean(user, sizeof user, span_of(call_user() ?: ""));
    int64_t for_ms = MAX(rehearsal->timeout_ms, rehearsal->hold_ms);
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

/* Returns whether the agent runs as root or as we do, and so could do no more through us than it
 * can by itself. */
static bool ask_progress(struct rehearsal *rehearsal)
{
    struct drill_run *run = &rehearsal->run;
    json_auto_t *request = json_pack("{ss sb}", "command", "drill", "progress", true);
    AUTO(ask_close) FILE *agent = NULL;
    json_t *answer = NULL;
    struct ucred peer = {.uid = (uid_t)-1};
    if (ask_agent(rehearsal->call->site, request, &agent, &run->agent.trouble) == 0) {
        getsockopt(fileno(agent), SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
        ask_receive(agent, &answer, &run->agent.trouble);
    }
    testimony_set(&run->agent, answer);

    if (run->ticket && !drill_run_ended(run) && tree_at(answer, "finding")) {
        json_decref(run->finding);
        run->finding = json_incref(tree_at(answer, "finding"));
    }
    return peer.uid == 0 || peer.uid == geteuid();
}

static int begin(struct rehearsal *rehearsal, const json_t *request, struct error *err)
{
    struct drill_run *run = &rehearsal->run;
    struct witness *witness = &run->witness;
    bool trusted = ask_progress(rehearsal);
    if (!run->agent.answer)
        return error_set(err, -EIO, "%s", run->agent.trouble.text);

    witness_init(witness, &rehearsal->call->site->settings, tree_at(run->agent.answer, "brief"),
                 trusted);
    witness_read_schedulers(witness);
    run->node_before = json_incref(witness->node.answer);
    if (json_is_true(tree_at(witness->drain.answer, "out")))
        return error_set(err, -EBUSY, "%s is out of service already: %.300s",
                         witness->slurm_name.text, tree_text(witness->drain.answer, "reason"));

    rehearsal->began_ms = clock_uptime_ms();
    rehearsal->began_wall_ms = clock_wall_ms();
    int rc = ask_agent(rehearsal->call->site, request, &rehearsal->hold, err)
                 ?: ask_receive(rehearsal->hold, &run->ticket, err);
    if (rc == -EPIPE) { /* it may have begun before it went */
        sleep(LAST_WRITE_S);
        witness_read_schedulers(witness);
        drill_lift(witness, err);
    }
    return rc;
}

/* In order, each as soon as those before it are decided. */
static void print_steps(struct rehearsal *rehearsal)
{
    static const char *const words[] = {
        [STEP_PASSED] = "ok", [STEP_NOT_APPLICABLE] = "n/a", [STEP_FAILED] = "FAILED"};
    const struct drill_step *steps = rehearsal->run.steps;
    for (; rehearsal->printed < STEP_COUNT && steps[rehearsal->printed].result;
         rehearsal->printed++) {
        const struct drill_step *step = &steps[rehearsal->printed];
        char time[16] = "";
        if (step->result != STEP_NOT_APPLICABLE)
            text_format(time, sizeof time, "%.1fs", (double)step->after_ms / SECOND_MS);
        if (!rehearsal->call->options->json)
            printf("%8s  %-15s  %-6s  %s\n", time, drill_step_name(rehearsal->printed),
                   words[step->result], error_printable(&step->detail).text);
    }
    fflush(stdout);
}

/* Often while things move, and then gently: each reading costs the scheduler a request. */
static void rest(int64_t waited_ms)
{
    usleep((useconds_t)MIN(MAX(waited_ms / 10, 100), SECOND_MS) * 1000);
}

static void follow_failure(struct rehearsal *rehearsal)
{
    struct drill_run *run = &rehearsal->run;
    AUTO_FREE char *late = xasprintf("waited %s", duration_format(rehearsal->timeout_ms).text);
    while (rehearsal->printed < STEP_RETURN) {
        bool is_late = elapsed_ms(rehearsal) >= rehearsal->timeout_ms;
        ask_progress(rehearsal);
        drill_step_review(run, STEP_DETECTED, elapsed_ms(rehearsal), drill_run_ended(run));
        witness_read_schedulers(&run->witness);
        if (run->steps[STEP_FLEET].result == STEP_AWAITED)
            witness_read_fleet(&run->witness);

        const char *last_word = drill_run_ended(run) ?: is_late ? late : NULL;
        for (enum step_id id = 0; id < STEP_RETURN; id++)
            drill_step_review(run, id, elapsed_ms(rehearsal), last_word);
        print_steps(rehearsal);
        if (rehearsal->printed < STEP_RETURN)
            rest(elapsed_ms(rehearsal));
    }
    while (elapsed_ms(rehearsal) < rehearsal->hold_ms && !drill_run_ended(run)) {
        rest(elapsed_ms(rehearsal));
        ask_progress(rehearsal);
    }
    if (elapsed_ms(rehearsal) < rehearsal->hold_ms)
        text_clean(rehearsal->cut_short, sizeof rehearsal->cut_short,
                   span_of(drill_run_ended(run)));
    if (rehearsal->cut_short[0] && !rehearsal->call->options->json)
        printf("It has ended before --for: %s\n", rehearsal->cut_short);
}

static void follow_return(struct rehearsal *rehearsal)
{
    struct drill_run *run = &rehearsal->run;
    int64_t ended_ms = elapsed_ms(rehearsal);
    ask_close(&rehearsal->hold);
    if (!run->agent.answer)
        sleep(LAST_WRITE_S);
    for (;;) {
        int64_t waited_ms = elapsed_ms(rehearsal) - ended_ms;
        struct error last_word;
        error_write(&last_word, "waited %s", duration_format(rehearsal->timeout_ms).text);
        ask_progress(rehearsal);
        witness_read_schedulers(&run->witness);
        if (!run->agent.answer) {
            if (drill_lift(&run->witness, &last_word) < 0)
                error_prefix(&last_word, "the agent has gone, and this command cannot lift it");
            witness_read_schedulers(&run->witness);
        }
        drill_step_review(run, STEP_RETURN, elapsed_ms(rehearsal),
                          waited_ms >= rehearsal->timeout_ms ? last_word.text : NULL);
        if (run->steps[STEP_RETURN].result)
            break;
        rest(waited_ms);
    }
    print_steps(rehearsal);
}

static json_t *timeline_json(const struct rehearsal *rehearsal, const json_t *failed)
{
    const struct drill_run *run = &rehearsal->run;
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
        "drill", rehearsal->call->operands[0],
        "node", run->witness.node_name,
        "began", time_json(rehearsal->began_wall_ms),
        "expires", tree_text(run->ticket, "expires"),
        "passed", !json_array_size(failed),
        "failed", failed,
        "cut_short", rehearsal->cut_short[0] ? rehearsal->cut_short : NULL,
        "steps", steps,
        "finding", run->finding);
    // clang-format on
}

static int conclude(const struct rehearsal *rehearsal)
{
    json_auto_t *failed = json_array();
    struct error verdict = {"the drill failed at"};
    for (enum step_id id = 0; id < STEP_COUNT; id++) {
        if (rehearsal->run.steps[id].result != STEP_FAILED)
            continue;
        text_append(verdict.text, sizeof verdict.text, "%s %s", json_array_size(failed) ? "," : ":",
                    drill_step_name(id));
        json_array_append_new(failed, json_string(drill_step_name(id)));
    }

    if (rehearsal->call->options->json)
        show_json(stdout, timeline_json(rehearsal, failed));
    else if (!json_array_size(failed))
        puts("The drill passed.");
    if (json_array_size(failed))
        complain(&verdict);
    return json_array_size(failed) ? EXIT_INCOMPLETE : EXIT_OK;
}

static int run_drill(const struct call *call)
{
    AUTO(rehearsal_clear) struct rehearsal rehearsal = {call, .timeout_ms = TIMEOUT_MS};
    json_auto_t *request = NULL;
    struct error err;
    if (make_request(&rehearsal, &request, &err) < 0 || begin(&rehearsal, request, &err) < 0)
        return fail(call->options, &err);

    error_write(&err, "Drill of %s on %s. It expires by %s.", call->operands[0],
                rehearsal.run.witness.node_name, tree_text(rehearsal.run.ticket, "expires"));
    if (!call->options->json)
        puts(error_printable(&err).text);
    follow_failure(&rehearsal);
    follow_return(&rehearsal);
    return conclude(&rehearsal);
}

const struct command drill_command = {
    .name = "drill",
    .operands = "KIND",
    .summary = "rehearse a failure, and check each step",
    .help = "  gpu-lost [GPU]      a GPU falls off the bus\n"
            "  xid CODE [GPU]      the driver reports an Xid\n"
            "  driver-hang [GPU]   a call to the driver has been stuck for too long\n"
            "  link-down [PORT]    a network port is down\n"
            "  stall [PATH]        the node's jobs are stalled on a filesystem\n\n"
            "The running agent judges the made-up failure, and really takes the node out of "
            "service. Each\n"
            "step is read back from the scheduler, and then the node returns; with --for, no "
            "sooner than\n"
            "that. No hardware or running job is touched. GPU is an address or a UUID; by default "
            "the first.\n\n"
            "Exit: 0 passed, 1 a step did not happen, 3 the drill was not begun.",
    .options = SITE_OPTIONS | OPTION_BIT(OPTION_JSON) | OPTION_BIT(OPTION_FOR) |
               OPTION_BIT(OPTION_TIMEOUT) | OPTION_BIT(OPTION_FORCE),
    .operands_max = 3,
    .run = run_drill,
};
