/* SPDX-License-Identifier: Apache-2.0 */
/* settings_hash: computes short digests of the settings that decide what is observed. The history
 * stores them, so that a replay can distinguish "it did not happen" from "it was not checked". */
#pragma once

#include "config/policy.h"

/* If it is zeroed, the settings are unknown. */
struct settings_hash {
    char text[316]; /* a setting whose digest does not fit counts as not checked */
};

struct settings_hash settings_hash_of_policy(const struct policy *policy);

bool settings_hash_has_pattern(const struct settings_hash *hash,
                               const struct site_pattern *pattern);
bool settings_hash_has_field(const struct settings_hash *hash, const struct field_rule *row);

/* Whether a setting of config/expected.h had the same value as it has in `policy`. */
bool settings_hash_has_expected(const struct settings_hash *hash, const struct policy *policy,
                                enum setting_id id);

static inline bool settings_hash_is_known(const struct settings_hash *hash)
{
    return hash->text[0];
}
