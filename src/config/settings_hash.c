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

static bool has(const struct prints *prints, struct print print)
{
    return strstr(prints->text, print.text);
}

static void add(struct prints *prints, struct print print)
{
    if (!has(prints, print))
        text_append(prints->text, sizeof prints->text, "%s", print.text);
}

struct prints prints_of_policy(const struct policy *policy)
{
    struct prints prints = {"prints:"};
    for (size_t i = 0; i < policy->promotion_count; i++) /* first: only these bear on a verdict */
        add(&prints, print_of_field(&policy->promotions[i].row));
    for (enum setting_id id = SETTING_FIRST_EXPECTED; id <= SETTING_LAST_EXPECTED; id++)
        if (expected_get(policy->expected, id))
            add(&prints, print_of_expected(policy, id));
    for (size_t i = 0; i < policy->pattern_count; i++)
        add(&prints, print_of(policy->patterns[i].match));
    return prints;
}

bool prints_have_pattern(const struct prints *prints, const struct site_pattern *pattern)
{
    return has(prints, print_of(pattern->match));
}

bool prints_have_field(const struct prints *prints, const struct field_rule *row)
{
    return has(prints, print_of_field(row));
}

bool prints_have_expected(const struct prints *prints, const struct policy *policy,
                          enum setting_id id)
{
    return has(prints, print_of_expected(policy, id));
}
