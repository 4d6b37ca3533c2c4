/* SPDX-License-Identifier: Apache-2.0 */
/* field_rules: the only ways in which a GPU metric bears on a status. The judge applies them,
 * whatever the source, and they are also written out as Prometheus rules. */
#pragma once

#include "catalog/gpu/fields.h"
#include "catalog/rules.h"

enum field_test {
    TEST_ABOVE,      /* the value is above `limit` */
    TEST_BELOW,      /* or below it */
    TEST_EQUALS,     /* or is just that */
    TEST_BITS,       /* it has any of the bits of `limit` */
    TEST_RATE,       /* over the window, it grows by more than `limit` a second */
    TEST_ERROR_CODE, /* it is an error code, which the vendor's judge classifies */
};

struct field_rule {
    const struct rule *rule;
    unsigned field;
    enum field_test test;
    double limit;
    int64_t window_ms; /* but for a rate, how long the test must hold */

    unsigned plus_field; /* whose value is added first; or 0 */
    bool every_part;     /* of the field's family, each by itself */
    bool per_pcie_speed; /* the limit is for each GT/s of the model's link */
    bool probed;         /* the active probe reads it too */
    bool must_last;      /* a single reading raises nothing, not even a degraded finding */
};

/* Returns NaN if it depends on the model, and that is NULL. */
double field_rule_limit(const struct field_rule *row, const struct gpu_model *model);

bool field_rule_reads(const struct field_rule *row, unsigned id);
