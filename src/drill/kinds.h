/* SPDX-License-Identifier: Apache-2.0 */
/* kinds: the failures that can be rehearsed. */
#pragma once

#include "catalog/rules.h"

struct drill_kind {
    const char *name;
    enum rule_id rule;
    const char *place; /* what fails, unless the operator names another; NULL for a GPU */
};

#define DRILL_KIND_NAMES "gpu-lost, xid CODE, driver-hang, link-down or stall"

/* Returns NULL if there is none. */
const struct drill_kind *drill_kind_find(const char *name);
