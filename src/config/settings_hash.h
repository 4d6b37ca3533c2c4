/* SPDX-License-Identifier: Apache-2.0 */
/* settings_hash: short digests of the settings that decide what is seen at all. A history keeps them, so
 * that a replay can tell a thing that never happened from one that nobody looked for. */
#pragma once

#include "config/policy.h"

/* Zeroed, it says nothing either way. */
struct prints {
    char text[316]; /* any that do not fit count as not looked for */
};

struct prints prints_of_policy(const struct policy *policy);

bool prints_have_pattern(const struct prints *prints, const struct site_pattern *pattern);
bool prints_have_field(const struct prints *prints, const struct field_rule *row);

/* Whether one of the settings of config/expected.h had the value that it has in `policy`. */
bool prints_have_expected(const struct prints *prints, const struct policy *policy,
                          enum setting_id id);

static inline bool prints_are_known(const struct prints *prints)
{
    return prints->text[0];
}
