/* SPDX-License-Identifier: Apache-2.0 */
/* settings_hash: short digests of the settings that decide what is seen at all. A history keeps
 * them, so that a replay can tell a thing that never happened from one that nobody looked for. */
#pragma once

#include "config/policy.h"

/* Zeroed, it says nothing either way. */
struct settings_hash {
    char text[316]; /* any that do not fit count as not looked for */
};

struct settings_hash settings_hash_of_policy(const struct policy *policy);

bool settings_hash_has_pattern(const struct settings_hash *hash,
                               const struct site_pattern *pattern);
bool settings_hash_has_field(const struct settings_hash *hash, const struct field_rule *row);

/* Whether one of the settings of config/expected.h had the value that it has in `policy`. */
bool settings_hash_has_expected(const struct settings_hash *hash, const struct policy *policy,
                                enum setting_id id);

static inline bool settings_hash_is_known(const struct settings_hash *hash)
{
    return hash->text[0];
}
