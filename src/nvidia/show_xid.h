/* SPDX-License-Identifier: Apache-2.0 */
/* show_xid: explains Xid codes and the policy in force. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "nvidia/xid_policy.h"

void show_xid(FILE *out, const struct xid_ruling *ruling);
void show_xid_list(FILE *out, const struct xid_ruling *rulings, size_t count);

/* The caller owns these results. */
json_t *xid_json(const struct xid_ruling *ruling);

/* The two variables that bring NVIDIA's device plugin in line with the rulings, by name. */
json_t *xid_plugin_variables(const struct policy *policy, const struct xid_ruling *rulings,
                             size_t count);
