/* SPDX-License-Identifier: Apache-2.0 */
/* reasons: the one word by which a node condition or an alert names an unhealthy finding. */
#pragma once

#include "catalog/rules.h"

#define REASON_UNREACHABLE "GPUUnreachable"
#define REASON_MEMORY_ERROR "GPUMemoryError"

/* The first row that fits is used. A code of 0 is any, and so is the remedy none. */
struct reason_row {
    const char *reason;
    const char *rule; /* its name, or what it is about */
    uint32_t code;
    enum remedy remedy;
};

const char *reason_find(const struct rule *rule, uint32_t code, enum remedy remedy);
