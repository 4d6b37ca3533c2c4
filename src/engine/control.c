/* SPDX-License-Identifier: Apache-2.0 */
#include "engine/control.h"

#include <errno.h>
#include <stdarg.h>

#include "base/json_path.h"
#include "base/text.h"
#include "engine/privacy.h"
#include "judge/findings.h"
#include "judge/judge.h"
#include "judge/repair_record.h"
#include "show/json.h"
#include "show/rules.h"

#define SILENCE_MAX_MS (365 * DAY_MS)
#define PAUSE_MAX_MS (7 * DAY_MS)

const char *request_text(const json_t *request, const char *key)
{
    return json_string_value(json_object_get(request, key));
}

json_t *control_error(const char *format, ...)
{
    struct error err;
    FORMAT_INTO(err.text, format);
    return json_pack("{ss}", "error", error_printable(&err).text);
}

static int operator_command_kind(const json_t *request)
{
    return text_index(operator_command_names, json_path_text(request, "command"));
}

bool control_is_operator_command(const json_t *request)
{
    return operator_command_kind(request) >= 0;
}

/* Whether a finding that has not happened yet could match `target`. */
static bool names_a_rule(const struct policy *policy, const char *target)
{
    struct span rest = span_of(target);
    char name[FINDING_ID_SIZE];
    text_copy(name, sizeof name, span_take_field(&rest, '@'));
    char *dot = strrchr(name, '.');
    uint64_t code = 0;
    bool has_code = dot && span_to_number(span_of(dot + 1), &code);
    if (has_code)
        *dot = '\0';
    const struct rule *rule = policy_rule(policy, name);
    return (has_code ? rule->code_name : rule->name) != NULL;
}

static int check_target(const struct monitor *monitor, const char *target, struct error *err)
{
    const struct node_state *state = monitor_state(monitor);
    for (size_t i = 0; i < state->fault_count; i++)
        if (fault_key_matches(&state->faults[i]->key, target))
            return 0;
    struct span gpu = span_of(target);
    if ((span_take(&gpu, "gpu/") && node_state_find_gpu(state, gpu.at)) ||
        names_a_rule(&monitor_config(monitor)->policy, target))
        return 0;
    return error_set(
        err, -EINVAL,
        "\"%s\" is not a rule, or the id or subject of a finding; the nearest rule is %s", target,
        rule_nearest(target)->name);
}

static bool has_room_for_silence(const struct watch *watch, const char *target)
{
    for (size_t i = 0; i < watch->silence_count; i++)
        if (strcmp(watch->silences[i].target, target) == 0)
            return true;
    return watch->silence_count < SILENCES_MAX;
}

/* No job may start on a node that may be reset or rebooted. */
static bool is_being_repaired(const struct monitor *monitor)
{
    const struct node_state *state = monitor_state(monitor);
    return phase_is_attempt(state->repair.phase) &&
           state->watch.age_ms - state->repair.since_age_ms <
               settings_duration_ms(&monitor_config(monitor)->settings, SETTING_REPAIR_TIMEOUT);
}

static int validate_command(const struct monitor *monitor, const struct operator_command *command,
                            struct error *err)
{
    int64_t longest_ms = command->kind == OPERATOR_PAUSE ? PAUSE_MAX_MS : SILENCE_MAX_MS;
    if (command->for_ms < 0 || command->for_ms > longest_ms)
        return error_set(err, -EINVAL, "a %s may last at most %s",
                         operator_command_names[command->kind], duration_format(longest_ms).text);
    if (command->kind == OPERATOR_SILENCE &&
        !has_room_for_silence(&monitor_state(monitor)->watch, command->target))
        return error_set(err, -EINVAL, "there are %d silences already, which is the limit",
                         SILENCES_MAX);
    bool may_return_node = command->kind == OPERATOR_CLEAR || command->kind == OPERATOR_ACCEPT ||
                           (command->kind == OPERATOR_SILENCE && command->for_ms);
    if (may_return_node && is_being_repaired(monitor))
        return error_set(err, -EBUSY, "the node is %s; try again when that has ended",
                         repair_phase_names[monitor_state(monitor)->repair.phase]);
    bool needs_target =
        command->kind == OPERATOR_SILENCE ? command->for_ms > 0 : command->target[0] != '\0';
    return needs_target ? check_target(monitor, command->target, err) : 0;
}

/* Describes the command's effect. Call it before the command is applied. */
static void describe_command(char *out, size_t size, const struct monitor *monitor,
                             const struct operator_command *command)
{
    size_t count = 0;
    for (size_t i = 0; i < monitor_state(monitor)->fault_count; i++)
        count += operator_command_clears(command->target, monitor_state(monitor)->faults[i]);

    if (command->kind == OPERATOR_CLEAR)
        text_format(out, size, "cleared %zu finding%s", count, plural(count));
    else if (command->kind == OPERATOR_ACCEPT)
        text_format(out, size, "accepted the node's present hardware as all that it should have");
    else if (command->kind == OPERATOR_SILENCE && command->for_ms)
        text_format(out, size, "silenced %s for %s", command->target,
                    duration_format(command->for_ms).text);
    else if (command->kind == OPERATOR_SILENCE)
        text_format(out, size, "lifted any silence of %s", command->target);
    else if (command->kind == OPERATOR_PAUSE && command->for_ms)
        text_format(out, size, "paused the probe for %s", duration_format(command->for_ms).text);
    else
        text_format(out, size, "resumed the probe");
}

static void clean_member(char *out, size_t size, const json_t *request, const char *key)
{
    text_clean(out, size, span_of(json_path_text(request, key)));
}

struct caller_name control_caller(const json_t *request, uid_t uid)
{
    struct caller_name name;
    char user[80];
    clean_member(user, sizeof user, request, "user");
    text_format(name.text, sizeof name.text, "%s%suid %u%s", user, *user ? " (" : "", uid,
                *user ? ")" : "");
    return name;
}

json_t *control_operator_command(struct monitor *monitor, const json_t *request, uid_t uid)
{
    struct operator_command command = {operator_command_kind(request),
                                       .for_ms = json_path_integer(request, "for_ms")};
    char user[80], reason[OPERATOR_REASON_MAX + 1], action[256], type[32];
    clean_member(command.target, sizeof command.target, request, "target");
    clean_member(user, sizeof user, request, "user");
    clean_member(reason, sizeof reason, request, "reason");

    struct error err;
    if (validate_command(monitor, &command, &err) < 0)
        return control_error("%s", err.text);
    describe_command(action, sizeof action, monitor, &command);
    AUTO_FREE char *message = xasprintf("%s %s%s%s", control_caller(request, uid).text, action,
                                        *reason ? ": " : "", reason);

    text_format(type, sizeof type, "action-%s", operator_command_names[command.kind]);
    monitor_announce(monitor, type, STATUS_HEALTHY, message,
                     json_pack("{ss? sI ss? sI ss?}", "target",
                               *command.target ? command.target : NULL, "for_ms",
                               (json_int_t)command.for_ms, "user", *user ? user : NULL, "uid",
                               (json_int_t)uid, "reason", *reason ? reason : NULL));
    monitor_observe(monitor, (struct observation){OBSERVED_COMMAND, .source = SOURCE_AGENT,
                                                  .text = span_of(message), .command = command});
    return json_pack("{ss}", "done", action);
}

json_t *control_leftovers(struct monitor *monitor, const json_t *request)
{
    struct error message;
    const json_t *detail = json_object_get(request, "detail");
    clean_member(message.text, sizeof message.text, request, "message");
    monitor_announce(monitor, "job-leftovers", STATUS_DEGRADED, message.text,
                     json_is_object(detail) ? json_deep_copy(detail) : json_object());
    return json_pack("{ss}", "done", "recorded");
}

static json_t *explain_repair(const struct node_state *state, const char *waiting, bool privileged)
{
    const struct repair *repair = &state->repair;
    json_t *attempts = json_array();
    for (size_t i = repair_count_attempts(state); i-- > 0;) {
        const struct attempt *attempt = &repair->attempts[i];
        enum remedy remedy = attempt->step == PHASE_RESETTING ? REMEDY_RESET_GPU : REMEDY_REBOOT;
        struct span cause = privileged ? span_of(attempt->cause) : privacy_attempt_cause(attempt);
        json_array_append_new(
            attempts,
            json_pack("{ss? ss sb ss%}", "time",
                      attempt->time_s ? clock_format(attempt->time_s * SECOND_MS).text : NULL,
                      "step", remedy_names[remedy], "failed", attempt->failed, "cause", cause.at,
                      span_len(cause)));
    }
    return json_pack("{ss ss* ss so}", "phase", repair_phase_names[repair->phase], "waiting",
                     waiting, "proof", proof_names[repair->proof], "attempts", attempts);
}

json_t *control_explain(const struct monitor *monitor, const json_t *request, bool privileged)
{
    const struct node_state *state = monitor_state(monitor);
    const struct policy *policy = &monitor_config(monitor)->policy;
    const char *target = request_text(request, "target");
    struct error err;
    if (target && check_target(monitor, target, &err) < 0)
        return control_error("%s", err.text);

    json_t *findings = json_array(), *silences = json_array();
    AUTO(node_report_clear) struct node_report node = {0};
    monitor_node_report(monitor, &node);
    if (!privileged)
        privacy_filter_report(state, &node);
    for (const struct finding *finding = node.findings;
         finding < node.findings + node.finding_count; finding++) {
        const struct fault *fault = node_state_find_finding(state, finding);
        if (target ? !fault_key_matches(&fault->key, target) : finding->state == FINDING_HISTORY)
            continue;
        json_t *object = finding_json(finding);
        json_object_set_new(object, "basis", json_string(finding->basis));
        json_array_append_new(findings, object);
    }
    for (const struct silence *silence = state->watch.silences;
         silence < state->watch.silences + state->watch.silence_count; silence++) {
        int64_t until_ms =
            state->watch.tick_wall_ms + silence->until_age_ms - state->watch.tick_age_ms;
        json_array_append_new(silences, json_pack("{ss ss}", "target", silence->target, "until",
                                                  clock_format(until_ms).text));
    }

    const struct rule *rule = target ? policy_rule(policy, target) : NULL;
    return json_pack("{ss ss si so so so* so}", "node", state->name, "status",
                     status_names[node_status(state)], "relapses", (int)state->watch.relapses,
                     "findings", findings, "silences", silences, "rule",
                     rule && rule->name ? rule_json(policy, rule) : NULL, "repair",
                     explain_repair(state, node.repair_waiting, privileged));
}

struct store_query control_history_query(const json_t *request)
{
    return (struct store_query){request_text(request, "target"),
                                json_path_integer(request, "since_ms"),
                                json_path_integer(request, "limit")};
}
