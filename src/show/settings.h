/* SPDX-License-Identifier: Apache-2.0 */
/* settings: prints the settings in use, in a form that can be saved and read again. */
#pragma once

#include <stdio.h>

#include "config/settings.h"

/* YAML, with a comment on where each value that is not a default came from. */
void show_settings(FILE *out, const struct settings *settings);

/* The same tree. The caller owns it. */
json_t *settings_json(const struct settings *settings);
