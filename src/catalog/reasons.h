/* SPDX-License-Identifier: Apache-2.0 */
/* reasons: the one-word reason that a node condition or an alert gives for an unhealthy finding. */
#pragma once

#include "catalog/rules.h"

#define REASON_UNREACHABLE "GPUUnreachable"
#define REASON_MEMORY_ERROR "GPUMemoryError"

/* The first matching row is used. Code 0 matches any code, and REMEDY_NONE any remedy. */
struct reason_row {
    const char *reason;
    const char *rule; /* the rule's `name` or `about` */
    uint32_t code;
    enum remedy remedy;
};

const char *reason_find(const struct rule *rule, uint32_t code, enum remedy remedy);
