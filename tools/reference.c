/* SPDX-License-Identifier: Apache-2.0 */
/* reference: generates a reference page or a dashboard from the program's own tables. */
#include "reference.h"

#include <stdio.h>

#include "base/clock.h"
#include "config/value.h"
#include "judge/nvidia/xid.h"
#include "show/rules.h"

void print_title(const char *title)
{
    printf("# %s\n\n<!-- Written by `make docs` from src/catalog. -->\n\n", title);
}

static void print_setting(const struct setting *setting, const char *unset)
{
    char accepts[256];
    value_describe(setting, accepts, sizeof accepts);
    printf("| `%s` | ", setting->key);
    if (setting->fallback && *setting->fallback)
        printf("`%s`", setting->fallback);
    else
        fputs(setting->fallback ? "empty" : unset, stdout);
    printf(" | %s | %s |\n", accepts, setting->help);
}

static void print_settings(void)
{
    static const char header[] = "| Key | Default | Value | Meaning |\n|---|---|---|---|";

    print_title("Settings");
    puts("None is needed. They are read from `" SETTINGS_PATH "` or `--config FILE`, then\n"
         "from each `--set key=value`. `sickbay config check` validates them, and `sickbay config "
         "show`\nprints those in force. A misspelt key is refused, with its line and the nearest "
         "key.\n\n"
         "```yaml\n"
         "gpu:\n"
         "  expect: 8\n"
         "xid: {ignore: [109], reclassify: {63: RESET_GPU}}\n"
         "patterns:\n"
         "  - name: beegfs\n"
         "    match: 'beegfs: .* Communication error with (?<subject>\\S+)'\n"
         "    summary: a BeeGFS server stopped answering\n"
         "```\n");
    printf(
        "With `--set`, a list is `48,94` or YAML, and `null` restores the default. A file may be\n"
        "1 MiB, a value %d bytes, and a list %d items.\n\n%s\n",
        VALUE_TEXT_MAX, VALUE_ITEMS_MAX, header);

    for (const struct setting *setting = settings_table; setting->key; setting++)
        print_setting(setting, "unset");

    for (const struct setting *list = settings_table; list->key; list++) {
        if (!list->fields)
            continue;
        printf("\n## Each of `%s`\n\n%s\n", list->key, header);
        for (const struct setting *field = list->fields; field->key; field++)
            print_setting(field, field->optional ? "unset" : "required");
    }
}

static const char *certainty(enum status status, bool certain)
{
    if (status != STATUS_UNHEALTHY)
        return "";
    return certain ? ", certain" : ", inferred";
}

static void print_rules(void)
{
    print_title("Rules");
    puts("Every finding comes from one of these, or from a site's own pattern or metric. The "
         "setting `rules`\n[changes them](node.md#changing-a-rule).\n\n"
         "| Rule | Meaning | Status | Remedy and figures | What clears it | Basis "
         "|\n|---|---|---|---|---|---|");
    for (const struct rule *rule = rules; rule < rules + RULE_COUNT; rule++) {
        printf("| `%s` | %s | ", rule->name, rule->summary);
        if (rule == &rules[RULE_XID] || rule == &rules[RULE_SXID])
            printf("[by its code](xids.md) | by its code");
        else
            printf("%s%s | %s", status_names[rule->status], certainty(rule->status, rule->certain),
                   remedy_names[rule->remedy]);
        show_limits(stdout, policy_limits(&(struct policy){0}, rule));
        printf(" | %s | %s |\n", rule->clears, rule->basis);
    }
}

static void print_xids(void)
{
    print_title("Xid and SXid codes");
    printf("Actions and names are those of NVIDIA's Xid Catalog %s. The summaries and the\n"
           "inferred marks are ours. [Xid policy](gpus.md#xid-policy) says how to change them.\n\n"
           "## Workflows\n\n| Action | How it is resolved |\n|---|---|\n",
           xid_catalog_version);
    for (enum xid_action action = 0; action < XID_UNCLASSIFIED; action++)
        if (xid_actions[action].workflow)
            printf("| `%s` | %s |\n", xid_action_tokens[action], xid_actions[action].workflow);

    puts("\n## Xids\n\nThe status is that of a line which gives the code and nothing more.\n\n"
         "| Xid | Meaning | Action | Status | Remedy | Name |\n|---|---|---|---|---|---|");
    struct policy defaults = {.unclassified = STATUS_UNHEALTHY};
    for (const struct xid_row *row = xid_rows; row < xid_rows + xid_row_count; row++) {
        struct verdict verdict = xid_code_verdict(&defaults, row->code);
        const char *token = xid_action_tokens[row->action];
        printf("| %u | %s | %s | %s%s | %s | %s |\n", row->code, row->summary,
               token ? token : "none", status_names[verdict.status],
               certainty(verdict.status, verdict.certain), remedy_names[verdict.remedy],
               row->mnemonic ? row->mnemonic : "");
    }

    puts("\n## SXids\n\nClasses are those of NVIDIA's Fabric Manager User Guide, from a "
         "transcription. A code that is\nnot here follows the driver's word Fatal or Non-fatal.\n\n"
         "| SXid | Class | Name |\n|---|---|---|");
    for (const struct sxid_row *row = sxid_rows; row < sxid_rows + sxid_row_count; row++)
        printf("| %u | %s | %s |\n", row->code, sxid_class_names[row->class], row->mnemonic);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*print)(void);
    } pages[] = {{"rules", print_rules},
                 {"settings", print_settings},
                 {"xids", print_xids},
                 {"metrics", print_metrics},
                 {"health", print_health_dashboard},
                 {"nvlink", print_nvlink_dashboard},
                 {"throttling", print_throttling_dashboard}};

    for (size_t i = 0; argc == 2 && i < ARRAY_LEN(pages); i++) {
        if (strcmp(argv[1], pages[i].name) == 0) {
            pages[i].print();
            return 0;
        }
    }
    fputs("usage: reference rules|settings|xids|metrics|health|nvlink|throttling\n", stderr);
    return 2;
}
