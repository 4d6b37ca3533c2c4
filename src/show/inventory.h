/* SPDX-License-Identifier: Apache-2.0 */
/* inventory: what a node has, as the settings that would expect it. */
#pragma once

#include <stdio.h>

#include "model/enums.h"
#include "model/host_items.h"

/* `parts` is by source. */
void show_inventory(FILE *out, const char *node, const struct gpu_snapshot *snapshot,
                    const struct host_items items[SOURCE_COUNT]);
