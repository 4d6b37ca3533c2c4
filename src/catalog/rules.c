/* SPDX-License-Identifier: Apache-2.0 */
#include "catalog/rules.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"

#define CERTAIN(remedy) STATUS_UNHEALTHY, remedy, true
#define INFERRED(remedy) STATUS_UNHEALTHY, remedy, false
#define DEGRADED(remedy) STATUS_DEGRADED, remedy, false
#define HARMLESS(remedy) STATUS_HEALTHY, remedy, false
#define UNKNOWN(remedy) STATUS_UNKNOWN, remedy, false

#define ENDS_AFTER_A_DAY .ends_after_ms = DAY_MS, .clears = "A reboot, or a day without another."
#define ENDS_AFTER_AN_HOUR \
    .ends_after_ms = HOUR_MS, .clears = "A reboot, or an hour without another."

// clang-format off
#define CORRECTED HARMLESS(REMEDY_NONE), ENDS_AFTER_A_DAY,                                      \
    .past_limit = STATUS_DEGRADED, .limit = 9, .unit = "errors",                                \
    .basis = "One corrected error is routine. The tenth makes it degraded, after LBNL NHC's "   \
             "limit of 9 corrected machine checks."
// clang-format on

const struct rule rules[RULE_COUNT] = {
#define RULE(id, ...) [id] = {__VA_ARGS__},
#include "catalog/rules/all.def"
#undef RULE
};

const struct rule *rule_find(const char *name)
{
    for (size_t i = 0; i < RULE_COUNT; i++)
        if (strcmp(rules[i].name, name) == 0)
            return &rules[i];
    return NULL;
}

const struct rule *rule_nearest(const char *name)
{
    const struct rule *nearest = rules;
    for (const struct rule *rule = rules; rule < rules + RULE_COUNT; rule++)
        if (text_distance(name, rule->name) < text_distance(name, nearest->name))
            nearest = rule;
    return nearest;
}
