/* SPDX-License-Identifier: Apache-2.0 */
/* cmd_rules: the command that lists the rules, with any changes from the settings. */
#include "cmdline/command.h"
#include "show/json.h"
#include "show/rules.h"

static void add_rule(json_t *list, const struct policy *policy, const struct rule *rule,
                     const char *prefix)
{
    if (span_starts(span_of(rule->name), prefix))
        json_array_append_new(list, rule_json(policy, rule));
}

static int run_rules(const struct call *call)
{
    const struct policy *policy = &call->config->policy;
    const char *prefix = call->count ? call_target(call) : "";
    json_auto_t *list = json_array();

    for (size_t i = 0; i < RULE_COUNT; i++)
        add_rule(list, policy, &rules[i], prefix);
    for (size_t i = 0; i < policy->pattern_count; i++)
        add_rule(list, policy, &policy->patterns[i].rule, prefix);
    for (size_t i = 0; i < policy->metric_rule_count; i++)
        add_rule(list, policy, &policy->metric_rules[i].rule, prefix);
    if (!json_array_size(list))
        return fail_with(call->options, "no rule begins with \"%s\"; the nearest is %s", prefix,
                         rule_nearest(prefix)->name);

    if (call->options->json)
        show_json(stdout, json_pack("{sO}", "rules", list));
    else
        show_rules(stdout, list);
    return EXIT_OK;
}

const struct command rules_command = {
    .name = "rules",
    .operands = "[PREFIX]",
    .group = GROUP_SETUP,
    .summary = "list the problems that sickbay can find",
    .help = "Lists the rules, or those whose names begin with PREFIX. For each it gives the\n"
            "status, the remedy, the limits and the reasons for them. Use the setting rules\n"
            "to turn a rule off, make it only report, or change its limits.",
    .examples = {"sickbay rules", "sickbay rules gpu.lost"},
    .options = OPTION_BIT(OPTION_JSON) | CONFIG_OPTIONS,
    .operands_max = 1,
    .run = run_rules,
};
