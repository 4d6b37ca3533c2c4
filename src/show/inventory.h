/* SPDX-License-Identifier: Apache-2.0 */
/* inventory: prints a node's hardware as settings that expect it. */
#pragma once

#include <stdio.h>

#include "model/enums.h"
#include "model/host_items.h"

/* `items` is indexed by source. */
void show_inventory(FILE *out, const char *node, const struct gpu_snapshot *snapshot,
                    const struct host_items items[SOURCE_COUNT]);
