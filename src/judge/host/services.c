/* SPDX-License-Identifier: Apache-2.0 */
/* Judges the processes that must be running, and the results of the site's commands. */
#include <inttypes.h>
#include <sys/param.h>

#include "base/json_path.h"
#include "base/text.h"
#include "config/expected.h"
#include "judge/host/host_items.h"
#include "judge/lifecycle.h"
#include "judge/reading.h"

/* The shell's exit codes for a command that it could not run. */
enum {
    NOT_EXECUTABLE = 126,
    NOT_FOUND = 127,
};

static size_t count_gpus(const struct node_state *state)
{
    size_t count = 0;
    for (size_t i = 0; i < state->gpu_count; i++)
        count += state->gpus[i].presence == GPU_ANSWERED;
    return count;
}

void judge_process(const struct judge_step *step, const struct host_item *process)
{
    const json_t *entry = json_path_find(expected_get(step->policy->expected, SETTING_PROCESSES),
                                         "name", process->name);
    const struct gpu_vendor *vendor = gpu_vendor_of_switch_service(process->name);
    if (!entry && !vendor)
        return; /* it was read under settings that have since changed */

    struct baseline_name name = baseline_name("process", process->name);
    struct candidate candidate =
        entry ? candidate_make(step, RULE_PROCESS_MISSING, process->name, entry)
              : candidate_make(step, vendor->switch_service_rule, "", NULL);
    const char *user = entry ? json_path_text(entry, "user") : "a system user";

    if (process->state == ITEM_READ)
        baseline_set(step, name, 1);
    else if (step->observation->items->error[0] ||
             (!entry && (lifecycle_in_grace(step->state) || step->state->watch.driver_work)))
        reading_undo_pass(step, candidate.key);
    else if (entry || count_gpus(step->state) > 1)
        candidate_lost(
            candidate, entry, name,
            evidence_text("%s is not running%s%s", process->name, *user ? " as " : "", user));
}

static enum status status_of(const json_t *entry, const struct host_item *command)
{
    static const enum status nagios[] = {STATUS_HEALTHY, STATUS_DEGRADED, STATUS_UNHEALTHY};
    static const enum status npd[] = {STATUS_HEALTHY, STATUS_UNHEALTHY};
    uint64_t code = host_item_number(command, VALUE_CODE);
    enum status status = code < ARRAY_LEN(nagios) ? nagios[code] : STATUS_UNKNOWN;

    if (json_path_equals(entry, "codes", "npd"))
        status = code < ARRAY_LEN(npd) ? npd[code] : STATUS_UNKNOWN;
    else if (json_path_equals(entry, "codes", "any"))
        status = STATUS_HEALTHY;
    else if (json_path_equals(entry, "codes", "exact"))
        status =
            code == (uint64_t)json_path_integer(entry, "exit") ? STATUS_HEALTHY : STATUS_UNHEALTHY;

    if (command->state != ITEM_READ || code == NOT_EXECUTABLE || code == NOT_FOUND)
        return STATUS_UNKNOWN;
    return status == STATUS_HEALTHY && host_item_is(command, VALUE_UNMATCHED) ? STATUS_UNHEALTHY
                                                                              : status;
}

static struct evidence describe(const json_t *entry, const struct host_item *command)
{
    const char *unmatched = unmatched_pattern(command, entry, "output");
    if (command->state == ITEM_STUCK)
        return evidence_text("it did not end within %s",
                             duration_format(command_timeout_ms(entry)).text);
    if (command->state == ITEM_QUEUED)
        return evidence_text("its last run has not ended");
    if (command->state == ITEM_FAILED)
        return evidence_text("%s", command->detail);

    struct evidence evidence =
        evidence_text("exit %" PRIu64, host_item_number(command, VALUE_CODE));
    if (unmatched)
        text_append(evidence.text, sizeof evidence.text, "; its output does not match %s",
                    unmatched);
    if (command->detail[0])
        text_append(evidence.text, sizeof evidence.text, ": %s", command->detail);
    return evidence;
}

void judge_command(const struct judge_step *step, const struct host_item *command)
{
    const json_t *entry = json_path_find(expected_get(step->policy->expected, SETTING_COMMANDS),
                                         "name", command->name);
    struct candidate candidate = candidate_make(step, RULE_COMMAND_FAILED, command->name, entry);
    enum status status = status_of(entry, command);

    if (status == STATUS_UNKNOWN) {
        reading_undo_pass(step, candidate.key);
        candidate_raise(candidate_make(step, RULE_COMMAND_BROKEN, command->name, NULL),
                        describe(entry, command));
    } else if (status != STATUS_HEALTHY) {
        candidate.verdict.status = MIN(status, candidate.verdict.status);
        candidate_raise(candidate, describe(entry, command));
    }
}
