/* SPDX-License-Identifier: Apache-2.0 */
#include "config/settings_hash.h"

#include "base/text.h"
#include "config/expected.h"

/* Histories keep these, so how they are made never changes. */
struct print {
    char text[8];
};

static struct print print_of(const char *text)
{
    struct print print;
    text_format(print.text, sizeof print.text, " %06x", (unsigned)(span_hash(span_of(text)) >> 40));
    return print;
}

static struct print print_of_field(const struct field_rule *row)
{
    AUTO_FREE char *text = xasprintf("field %u%s", row->field, row->every_part ? "*" : "");
    return print_of(text);
}

static struct print print_of_expected(const struct policy *policy, enum setting_id id)
{
    AUTO_FREE char *value = json_dumps(expected_get(policy->expected, id),
                                       JSON_COMPACT | JSON_SORT_KEYS | JSON_ENCODE_ANY);
    AUTO_FREE char *text = xasprintf("%s %s", settings_table[id].key, value ? value : "");
    return print_of(text);
}

static bool has(const struct settings_hash *settings_hash, struct print print)
{
    return strstr(settings_hash->text, print.text);
}

static void add(struct settings_hash *settings_hash, struct print print)
{
    if (!has(settings_hash, print))
        text_append(settings_hash->text, sizeof settings_hash->text, "%s", print.text);
}

struct settings_hash settings_hash_of_policy(const struct policy *policy)
{
    struct settings_hash settings_hash = {"prints:"};
    for (size_t i = 0; i < policy->metric_rule_count; i++) /* first: only these bear on a verdict */
        add(&settings_hash, print_of_field(&policy->metric_rules[i].row));
    for (enum setting_id id = SETTING_FIRST_EXPECTED; id <= SETTING_LAST_EXPECTED; id++)
        if (expected_get(policy->expected, id))
            add(&settings_hash, print_of_expected(policy, id));
    for (size_t i = 0; i < policy->pattern_count; i++)
        add(&settings_hash, print_of(policy->patterns[i].match));
    return settings_hash;
}

bool settings_hash_have_pattern(const struct settings_hash *settings_hash,
                                const struct site_pattern *pattern)
{
    return has(settings_hash, print_of(pattern->match));
}

bool settings_hash_have_field(const struct settings_hash *settings_hash,
                              const struct field_rule *row)
{
    return has(settings_hash, print_of_field(row));
}

bool settings_hash_have_expected(const struct settings_hash *settings_hash,
                                 const struct policy *policy, enum setting_id id)
{
    return has(settings_hash, print_of_expected(policy, id));
}
