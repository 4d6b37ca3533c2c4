/* SPDX-License-Identifier: Apache-2.0 */
#include "config/settings_hash.h"

#include "base/text.h"
#include "config/expected.h"

/* Histories store these digests, so the way they are computed must never change. */
struct digest {
    char text[8];
};

static struct digest digest_of(const char *text)
{
    struct digest digest;
    text_format(digest.text, sizeof digest.text, " %06x",
                (unsigned)(span_hash(span_of(text)) >> 40));
    return digest;
}

static struct digest digest_of_field(const struct field_rule *row)
{
    AUTO_FREE char *text = xasprintf("field %u%s", row->field, row->every_part ? "*" : "");
    return digest_of(text);
}

static struct digest digest_of_expected(const struct policy *policy, enum setting_id id)
{
    AUTO_FREE char *value = json_dumps(expected_get(policy->expected, id),
                                       JSON_COMPACT | JSON_SORT_KEYS | JSON_ENCODE_ANY);
    AUTO_FREE char *text = xasprintf("%s %s", settings_table[id].key, value ? value : "");
    return digest_of(text);
}

static bool has(const struct settings_hash *hash, struct digest digest)
{
    return strstr(hash->text, digest.text);
}

static void add(struct settings_hash *hash, struct digest digest)
{
    if (!has(hash, digest))
        text_append(hash->text, sizeof hash->text, "%s", digest.text);
}

struct settings_hash settings_hash_of_policy(const struct policy *policy)
{
    struct settings_hash hash = {"prints:"};
    for (size_t i = 0; i < policy->metric_rule_count; i++) /* first: only these affect a verdict */
        add(&hash, digest_of_field(&policy->metric_rules[i].row));
    for (enum setting_id id = SETTING_FIRST_EXPECTED; id <= SETTING_LAST_EXPECTED; id++)
        if (expected_get(policy->expected, id))
            add(&hash, digest_of_expected(policy, id));
    for (size_t i = 0; i < policy->pattern_count; i++)
        add(&hash, digest_of(policy->patterns[i].match));
    return hash;
}

bool settings_hash_has_pattern(const struct settings_hash *hash, const struct site_pattern *pattern)
{
    return has(hash, digest_of(pattern->match));
}

bool settings_hash_has_field(const struct settings_hash *hash, const struct field_rule *row)
{
    return has(hash, digest_of_field(row));
}

bool settings_hash_has_expected(const struct settings_hash *hash, const struct policy *policy,
                                enum setting_id id)
{
    return has(hash, digest_of_expected(policy, id));
}
