/* SPDX-License-Identifier: Apache-2.0 */
/* Processes that must be running, and the site's own commands. */
#include <inttypes.h>

#include "base/json_path.h"
#include "base/text.h"
#include "catalog/hardware.h"
#include "config/expected.h"
#include "judge/host/host_items.h"
#include "judge/lifecycle.h"
#include "judge/reading.h"

/* The shell's codes for a command that it could not run. */
enum {
    NOT_EXECUTABLE = 126,
    NOT_FOUND = 127,
};

static size_t count_gpus(const struct node_state *state)
{
    size_t count = 0;
    for (size_t i = 0; i < state->gpu_count; i++)
        count += state->gpus[i].sight == GPU_ANSWERED;
    return count;
}

static void judge_process(const struct fold *fold, const struct part *process)
{
    const json_t *entry =
        tree_find(expected_get(fold->policy->expected, SETTING_PROCESSES), "name", process->name);
    struct norm_name name = norm_name("process", process->name);
    struct charge charge = entry ? charge_make(fold, RULE_PROCESS_MISSING, process->name, entry)
                                 : charge_make(fold, RULE_GPU_FABRIC_MANAGER, "", NULL);
    const char *user = entry ? tree_text(entry, "user") : "a system user";

    if (process->state == PART_READ)
        norm_set(fold, name, 1);
    else if (fold->observation->parts->trouble[0] ||
             (!entry && (lifecycle_in_grace(fold->state) || fold->state->watch.driver_work)))
        reading_withhold(fold, charge.key);
    else if (entry || count_gpus(fold->state) > 1)
        charge_absence(charge, entry, name,
                       say("%s is not running%s%s", process->name, *user ? " as " : "", user));
}

size_t judge_services(const struct fold *fold)
{
    FOR_EACH_PART (process, fold)
        judge_process(fold, process);
    return fold->observation->parts->count;
}

static enum status status_of(const json_t *entry, const struct part *command)
{
    static const enum status nagios[] = {STATUS_HEALTHY, STATUS_DEGRADED, STATUS_UNHEALTHY};
    static const enum status npd[] = {STATUS_HEALTHY, STATUS_UNHEALTHY};
    uint64_t code = part_number(command, VALUE_CODE);
    enum status status = code < ARRAY_LEN(nagios) ? nagios[code] : STATUS_UNKNOWN;

    if (tree_says(entry, "codes", "npd"))
        status = code < ARRAY_LEN(npd) ? npd[code] : STATUS_UNKNOWN;
    else if (tree_says(entry, "codes", "any"))
        status = STATUS_HEALTHY;
    else if (tree_says(entry, "codes", "exact"))
        status = code == (uint64_t)json_integer_value(tree_at(entry, "exit")) ? STATUS_HEALTHY
                                                                              : STATUS_UNHEALTHY;

    if (command->state != PART_READ || code == NOT_EXECUTABLE || code == NOT_FOUND)
        return STATUS_UNKNOWN;
    return status == STATUS_HEALTHY && part_is(command, VALUE_UNMATCHED) ? STATUS_UNHEALTHY
                                                                         : status;
}

static struct sentence describe(const json_t *entry, const struct part *command)
{
    size_t unmatched = part_number(command, VALUE_UNMATCHED);
    if (command->state == PART_STUCK)
        return say("it did not end within %s", duration_format(command_timeout_ms(entry)).text);
    if (command->state == PART_QUEUED)
        return say("its last run has not ended");
    if (command->state == PART_FAILED)
        return say("%s", command->detail);

    struct sentence evidence = say("exit %" PRIu64, part_number(command, VALUE_CODE));
    if (unmatched)
        text_append(evidence.text, sizeof evidence.text, "; its output does not match %s",
                    tree_string(json_array_get(tree_at(entry, "output"), unmatched - 1)));
    if (command->detail[0])
        text_append(evidence.text, sizeof evidence.text, ": %s", command->detail);
    return evidence;
}

static void judge_command(const struct fold *fold, const struct part *command)
{
    const json_t *entry =
        tree_find(expected_get(fold->policy->expected, SETTING_COMMANDS), "name", command->name);
    struct charge charge = charge_make(fold, RULE_COMMAND_FAILED, command->name, entry);
    enum status status = status_of(entry, command);

    if (status == STATUS_UNKNOWN) {
        reading_withhold(fold, charge.key);
        charge_press(charge_make(fold, RULE_COMMAND_BROKEN, command->name, NULL),
                     describe(entry, command));
    } else if (status != STATUS_HEALTHY) {
        charge.verdict.status = status < charge.verdict.status ? status : charge.verdict.status;
        charge_press(charge, describe(entry, command));
    }
}

size_t judge_commands(const struct fold *fold)
{
    FOR_EACH_PART (command, fold)
        judge_command(fold, command);
    return fold->observation->parts->count;
}
