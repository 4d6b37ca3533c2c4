/* SPDX-License-Identifier: Apache-2.0 */
/* show_import: prints the result of importing an nhc.conf. */
#pragma once

#include <stdio.h>

#include "nhc/import.h"

/* Prints the notes as comments, then the settings as YAML. */
void show_nhc_settings(FILE *out, const struct nhc_import *import);

/* Prints a summary, the lines left out and the differences. Each row begins with `margin`. */
void show_nhc_notes(FILE *out, const struct nhc_import *import, const char *margin);
