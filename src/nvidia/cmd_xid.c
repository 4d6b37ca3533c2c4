/* SPDX-License-Identifier: Apache-2.0 */
/* cmd_xid: the command that explains Xid codes. */
#include "nvidia/show_xid.h"

#include "cmdline/command.h"
#include "config/value.h"
#include "nvidia/xid_policy.h"
#include "show/json.h"

static int explain(const struct options *options, const struct policy *policy, const char *operand)
{
    uint32_t code = 0;
    struct error err;
    if (value_parse_code(span_of(operand), &code, &err) < 0)
        return fail(options, &err);

    struct xid_ruling ruling = xid_policy_rule(policy, code);
    if (options->json)
        show_json(stdout, xid_json(&ruling));
    else
        show_xid(stdout, &ruling);
    return EXIT_OK;
}

static void list(const struct options *options, const struct xid_ruling *rulings, size_t count)
{
    if (!options->json) {
        show_xid_list(stdout, rulings, count);
        return;
    }
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(array, xid_json(&rulings[i]));
    show_json(stdout, array);
}

static void print_variables(const struct options *options, json_t *variables)
{
    const char *name;
    const json_t *value;

    if (options->json) {
        show_json(stdout, json_incref(variables));
        return;
    }
    json_object_foreach (variables, name, value)
        printf("%s=%s\n", name, json_string_value(value));
}

static int run_xid(const struct call *call)
{
    const struct options *options = call->options;
    const struct policy *policy = &call->config->policy;
    bool for_plugin = option_given(options, OPTION_PLUGIN_ENV);
    if (call->count > 1 || (call->count && for_plugin))
        return fail_with(options, "xid takes one code, or --device-plugin-env, or neither");
    if (call->count)
        return explain(options, policy, call->operands[0]);

    size_t ruling_count = 0;
    AUTO_FREE struct xid_ruling *rulings = xid_policy_list(policy, &ruling_count);
    if (for_plugin) {
        json_auto_t *variables = xid_plugin_variables(policy, rulings, ruling_count);
        print_variables(options, variables);
    } else {
        list(options, rulings, ruling_count);
    }
    return EXIT_OK;
}

const struct command xid_command = {
    .name = "xid",
    .operands = "[CODE]",
    .group = GROUP_DIAGNOSE,
    .summary = "explain an NVIDIA error code (Xid), or list them all",
    .help = "An Xid is a numbered error that NVIDIA's driver writes to the kernel log. This\n"
            "command says what it means and what sickbay does about it. That follows NVIDIA's\n"
            "Xid Catalog, unless the xid settings, DP_DISABLE_HEALTHCHECKS or\n"
            "DP_ENABLE_HEALTHCHECKS change it.",
    .examples = {"sickbay xid 79"},
    .options = OPTION_BIT(OPTION_JSON) | OPTION_BIT(OPTION_PLUGIN_ENV) | CONFIG_OPTIONS,
    .operands_max = SIZE_MAX,
    .run = run_xid,
};
