/* SPDX-License-Identifier: Apache-2.0 */
#include "nvidia/show_xid.h"

#include <stdlib.h>

static bool in_service(const struct xid_ruling *ruling)
{
    return ruling->status != STATUS_UNHEALTHY;
}

static bool is_overridden(const struct xid_ruling *ruling)
{
    return ruling->enforced || ruling->outcome == OUTCOME_IGNORED;
}

/* Whether the code alone does not settle it. */
static bool depends_on_line(const struct xid_ruling *ruling)
{
    return !is_overridden(ruling) &&
           (ruling->action == XID_WORKFLOW_NVLINK_ERR || ruling->action == XID_FOLLOW_154 ||
            ruling->action == XID_WORKFLOW_NVLINK5_ERR);
}

static const char *action_name(enum xid_action action)
{
    return action == XID_UNCLASSIFIED ? "unclassified" : xid_action_tokens[action];
}

static const char *policy_source(const struct xid_ruling *ruling)
{
    if (ruling->enforced)
        return "xid.enforce or " PLUGIN_ENABLE_VARIABLE;
    if (ruling->outcome == OUTCOME_IGNORED)
        return "xid.ignore or " PLUGIN_DISABLE_VARIABLE;
    if (ruling->action != xid_find(ruling->code)->action)
        return "xid.reclassify";
    return ruling->action == XID_UNCLASSIFIED ? "xid.unclassified" : "the catalog";
}

void show_xid(FILE *out, const struct xid_ruling *ruling)
{
    const struct xid_row *row = xid_find(ruling->code);
    const char *workflow = xid_actions[ruling->action].workflow;

    fprintf(out, "Xid %u: %s\n", ruling->code, row->summary);
    if (row->mnemonic)
        fprintf(out, "  Name:     %s\n", row->mnemonic);
    fprintf(out, "  Action:   %s, in NVIDIA's Xid Catalog %s\n", action_name(row->action),
            xid_catalog_version);
    if (ruling->action != row->action)
        fprintf(out, "  Here:     reclassified as %s\n", action_name(ruling->action));
    if (workflow && ruling->outcome != OUTCOME_IGNORED)
        fprintf(out, "  Workflow: %s\n", workflow);

    fprintf(out, "  Policy:   %sthe GPU %s, by %s\n",
            depends_on_line(ruling) ? "if the line cannot be decoded, " : "",
            in_service(ruling) ? "stays in service" : "is taken out of service",
            policy_source(ruling));
    fprintf(out, "  Finding:  %s%s; remedy %s\n", status_names[ruling->status],
            in_service(ruling) ? "" : (ruling->certain ? ", certain" : ", inferred"),
            remedy_names[ruling->remedy]);
    fprintf(out, "  Next:     %s\n",
            depends_on_line(ruling) ? "Give the whole line to sickbay scan, which decodes it."
                                    : xid_outcomes[ruling->outcome].next_step);
}

void show_xid_list(FILE *out, const struct xid_ruling *rulings, size_t count)
{
    fprintf(out, "%5s  %-20s  %-14s  %s\n", "XID", "ACTION", "GPU", "MEANING");
    for (const struct xid_ruling *ruling = rulings; ruling < rulings + count; ruling++) {
        const char *fate = ruling->certain ? "out" : "out, inferred";
        if (in_service(ruling))
            fate = "in service";
        if (depends_on_line(ruling))
            fate = "by its line";
        fprintf(out, "%5u  %-20s  %-14s  %s%s\n", ruling->code, action_name(ruling->action), fate,
                xid_find(ruling->code)->summary, is_overridden(ruling) ? " (site policy)" : "");
    }
    fprintf(out, "Actions are those of NVIDIA's Xid Catalog %s, unless reclassified.\n",
            xid_catalog_version);
}

json_t *xid_json(const struct xid_ruling *ruling)
{
    const struct xid_row *row = xid_find(ruling->code);
    // clang-format off
    return json_pack("{si ss? sb ss ss sb ss? ss ss? ss ss ss? ss}",
        "xid", (int)ruling->code,
        "action", xid_action_tokens[ruling->action],
        "in_service", in_service(ruling),
        "status", status_names[ruling->status],
        "remedy", remedy_names[ruling->remedy],
        "certain", ruling->certain,
        "mnemonic", row->mnemonic,
        "summary", row->summary,
        "workflow", xid_actions[ruling->action].workflow,
        "next_step", xid_outcomes[ruling->outcome].next_step,
        "decided_by", policy_source(ruling),
        "catalog_action", xid_action_tokens[row->action],
        "catalog_version", xid_catalog_version);
    // clang-format on
}

static bool plugin_must_be_told(const struct xid_ruling *ruling)
{
    return !in_service(ruling) && (ruling->enforced || xid_plugin_ignores(ruling->code));
}

static json_t *join_codes(const struct xid_ruling *rulings, size_t count,
                          bool (*wanted)(const struct xid_ruling *))
{
    AUTO_FREE char *text = NULL;
    size_t length = 0;
    FILE *list = xcheck(open_memstream(&text, &length));
    for (size_t i = 0; i < count; i++)
        if (wanted(&rulings[i]))
            fprintf(list, "%s%u", ftell(list) ? "," : "", rulings[i].code);
    fclose(list);
    return json_string(text);
}

json_t *xid_plugin_variables(const struct policy *policy, const struct xid_ruling *rulings,
                             size_t count)
{
    /* Given "all" and a list to enable, the plugin stops watching altogether. So that policy is
     * spelt out code by code. */
    bool ignores_all = policy->ignored.all && !policy->enforced.all && !policy->enforced.count;
    return json_pack("{so so}", PLUGIN_DISABLE_VARIABLE,
                     ignores_all ? json_string("all") : join_codes(rulings, count, in_service),
                     PLUGIN_ENABLE_VARIABLE,
                     policy->enforced.all ? json_string("all")
                                          : join_codes(rulings, count, plugin_must_be_told));
}
