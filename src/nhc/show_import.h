/* SPDX-License-Identifier: Apache-2.0 */
/* show_import: an imported nhc.conf, for its operator. */
#pragma once

#include <stdio.h>

#include "nhc/import.h"

/* Prints the settings as YAML, after the notes as comments. */
void show_nhc_settings(FILE *out, const struct nhc_import *import);

/* Prints a count, the lines that are left out and the differences, each row after `margin`. */
void show_nhc_notes(FILE *out, const struct nhc_import *import, const char *margin);
