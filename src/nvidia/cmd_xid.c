/* SPDX-License-Identifier: Apache-2.0 */
/* cmd_xid: the command that explains Xid codes and the current policy for them. */
#include "cmdline/command.h"
#include "config/value.h"
#include "judge/nvidia/xid.h"
#include "show/json.h"

/* How the policy classifies a line that has only this Xid code. */
struct xid_entry {
    uint32_t code;
    enum xid_action action;
    struct verdict verdict;
    bool enforced;
};

static struct xid_entry make_entry(const struct policy *policy, uint32_t code)
{
    struct verdict verdict = xid_code_verdict(policy, code);
    verdict.certain &= verdict.status == STATUS_UNHEALTHY;
    return (struct xid_entry){code, policy_xid_action(policy, code), verdict,
                              code_set_has(&policy->enforced, code)};
}

/* Classifies the catalog's codes and any others that the policy names, in order. The caller frees
 * the result. */
static struct xid_entry *list_entries(const struct policy *policy, size_t *out_count)
{
    AUTO_FREE bool *named = xcalloc(ERROR_CODE_MAX + 1, sizeof *named);
    for (size_t i = 0; i < policy->ignored.count; i++)
        named[policy->ignored.codes[i]] = true;
    for (size_t i = 0; i < policy->enforced.count; i++)
        named[policy->enforced.codes[i]] = true;
    for (size_t i = 0; i < policy->reclassified_count; i++)
        named[policy->reclassified[i].code] = true;

    struct xid_entry *entries = NULL;
    size_t count = 0;
    for (uint32_t code = 1; code <= ERROR_CODE_MAX; code++) {
        if (code > xid_row_count && !named[code])
            continue;
        entries = xgrow(entries, count, sizeof *entries);
        entries[count++] = make_entry(policy, code);
    }
    *out_count = count;
    return entries;
}

static bool in_service(const struct xid_entry *entry)
{
    return entry->verdict.status != STATUS_UNHEALTHY;
}

static bool is_overridden(const struct xid_entry *entry)
{
    return entry->enforced || entry->verdict.outcome == OUTCOME_IGNORED;
}

/* Whether the verdict depends on the rest of the line. */
static bool depends_on_line(const struct xid_entry *entry)
{
    return !is_overridden(entry) &&
           (entry->action == XID_WORKFLOW_NVLINK_ERR || entry->action == XID_FOLLOW_154 ||
            entry->action == XID_WORKFLOW_NVLINK5_ERR);
}

static const char *action_name(enum xid_action action)
{
    return action == XID_UNCLASSIFIED ? "unclassified" : xid_action_tokens[action];
}

static const char *policy_source(const struct xid_entry *entry)
{
    if (entry->enforced)
        return "xid.enforce or " PLUGIN_ENABLE_VARIABLE;
    if (entry->verdict.outcome == OUTCOME_IGNORED)
        return "xid.ignore or " PLUGIN_DISABLE_VARIABLE;
    if (entry->action != xid_find(entry->code)->action)
        return "xid.reclassify";
    return entry->action == XID_UNCLASSIFIED ? "xid.unclassified" : "the catalog";
}

static void show_xid(FILE *out, const struct xid_entry *entry)
{
    const struct xid_row *row = xid_find(entry->code);
    const char *workflow = xid_actions[entry->action].workflow;

    fprintf(out, "Xid %u: %s\n", entry->code, row->summary);
    if (row->mnemonic)
        fprintf(out, "  Name:     %s\n", row->mnemonic);
    fprintf(out, "  Action:   %s, in NVIDIA's Xid Catalog %s\n", action_name(row->action),
            xid_catalog_version);
    if (entry->action != row->action)
        fprintf(out, "  Here:     reclassified as %s\n", action_name(entry->action));
    if (workflow && entry->verdict.outcome != OUTCOME_IGNORED)
        fprintf(out, "  Workflow: %s\n", workflow);

    fprintf(out, "  Policy:   %sthe GPU %s, by %s\n",
            depends_on_line(entry) ? "if the line cannot be decoded, " : "",
            in_service(entry) ? "stays in service" : "is taken out of service",
            policy_source(entry));
    fprintf(out, "  Finding:  %s%s; remedy %s\n", status_names[entry->verdict.status],
            in_service(entry) ? "" : (entry->verdict.certain ? ", certain" : ", inferred"),
            remedy_names[entry->verdict.remedy]);
    fprintf(out, "  Next:     %s\n",
            depends_on_line(entry) ? "Give the whole line to sickbay scan, which decodes it."
                                   : xid_outcomes[entry->verdict.outcome].next_step);
}

static void show_xid_list(FILE *out, const struct xid_entry *entries, size_t count)
{
    fprintf(out, "%5s  %-20s  %-14s  %s\n", "XID", "ACTION", "GPU", "MEANING");
    for (const struct xid_entry *entry = entries; entry < entries + count; entry++) {
        const char *effect = entry->verdict.certain ? "out" : "out, inferred";
        if (in_service(entry))
            effect = "in service";
        if (depends_on_line(entry))
            effect = "by its line";
        fprintf(out, "%5u  %-20s  %-14s  %s%s\n", entry->code, action_name(entry->action), effect,
                xid_find(entry->code)->summary, is_overridden(entry) ? " (site policy)" : "");
    }
    fprintf(out, "Actions are those of NVIDIA's Xid Catalog %s, unless reclassified.\n",
            xid_catalog_version);
}

static json_t *xid_json(const struct xid_entry *entry)
{
    const struct xid_row *row = xid_find(entry->code);
    // clang-format off
    return json_pack("{si ss? sb ss ss sb ss? ss ss? ss ss ss? ss}",
        "xid", (int)entry->code,
        "action", xid_action_tokens[entry->action],
        "in_service", in_service(entry),
        "status", status_names[entry->verdict.status],
        "remedy", remedy_names[entry->verdict.remedy],
        "certain", entry->verdict.certain,
        "mnemonic", row->mnemonic,
        "summary", row->summary,
        "workflow", xid_actions[entry->action].workflow,
        "next_step", xid_outcomes[entry->verdict.outcome].next_step,
        "decided_by", policy_source(entry),
        "catalog_action", xid_action_tokens[row->action],
        "catalog_version", xid_catalog_version);
    // clang-format on
}

static bool plugin_must_enable(const struct xid_entry *entry)
{
    return !in_service(entry) && (entry->enforced || xid_plugin_ignores(entry->code));
}

static json_t *join_codes(const struct xid_entry *entries, size_t count,
                          bool (*wanted)(const struct xid_entry *))
{
    AUTO_FREE char *text = NULL;
    size_t length = 0;
    FILE *list = xcheck(open_memstream(&text, &length));
    for (size_t i = 0; i < count; i++)
        if (wanted(&entries[i]))
            fprintf(list, "%s%u", ftell(list) ? "," : "", entries[i].code);
    fclose(list);
    return json_string(text);
}

/* Returns, by name, the two variables that give NVIDIA's device plugin the same policy. */
static json_t *xid_plugin_variables(const struct policy *policy, const struct xid_entry *entries,
                                    size_t count)
{
    /* With "all" and a list to enable, the plugin turns off all its health checks. So for that
     * policy we list every code. */
    bool ignores_all = policy->ignored.all && !policy->enforced.all && !policy->enforced.count;
    return json_pack("{so so}", PLUGIN_DISABLE_VARIABLE,
                     ignores_all ? json_string("all") : join_codes(entries, count, in_service),
                     PLUGIN_ENABLE_VARIABLE,
                     policy->enforced.all ? json_string("all")
                                          : join_codes(entries, count, plugin_must_enable));
}

static int explain(const struct options *options, const struct policy *policy, const char *operand)
{
    uint32_t code = 0;
    struct error err;
    if (value_parse_code(span_of(operand), &code, &err) < 0)
        return fail(options, &err);

    struct xid_entry entry = make_entry(policy, code);
    if (options->json)
        show_json(stdout, xid_json(&entry));
    else
        show_xid(stdout, &entry);
    return EXIT_OK;
}

static void list(const struct options *options, const struct xid_entry *entries, size_t count)
{
    if (!options->json) {
        show_xid_list(stdout, entries, count);
        return;
    }
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(array, xid_json(&entries[i]));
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

    size_t entry_count = 0;
    AUTO_FREE struct xid_entry *entries = list_entries(policy, &entry_count);
    if (for_plugin) {
        json_auto_t *variables = xid_plugin_variables(policy, entries, entry_count);
        print_variables(options, variables);
    } else {
        list(options, entries, entry_count);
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
