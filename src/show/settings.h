/* SPDX-License-Identifier: Apache-2.0 */
/* settings: prints settings, in a form that can be saved and read again. */
#pragma once

#include <stdio.h>

#include "config/settings.h"
#include "model/enums.h"
#include "model/host_items.h"

/* The settings in use, as YAML. A comment gives the origin of each value that is not a default. */
void show_settings(FILE *out, const struct settings *settings);

/* The same tree. The caller owns it. */
json_t *settings_json(const struct settings *settings);

/* Prints a node's hardware as settings that expect it. `items` is indexed by source. */
void show_inventory(FILE *out, const char *node, const struct gpu_snapshot *snapshot,
                    const struct host_items items[SOURCE_COUNT]);
