/* SPDX-License-Identifier: Apache-2.0 */
/* import: translates an LBNL NHC configuration to equivalent settings, without running any of it.
 * Each line is translated completely, with notes on any differences, or left out with a reason. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "base/error.h"
#include "base/span.h"

enum {
    NHC_FILE_MAX = 1024 * 1024,
    NHC_LINES_MAX = 2000, /* not counting comments and blank lines */
    NHC_LINE_MAX = 4096,
};

/* All text in it is printable. Settings are objects with dotted keys. */
struct nhc_import {
    json_t *common;      /* the settings for all nodes */
    json_t *groups;      /* maps each host pattern to its settings */
    json_t *left_out;    /* {"line", "text", "why"} for each line that is not translated */
    json_t *differences; /* maps each note on a difference to its line numbers */
    size_t translated;
};

/* Fails if the text has no checks or too many lines. Clear *out even after a failure. */
int nhc_import(struct span text, struct nhc_import *out, struct error *err);

void nhc_import_clear(struct nhc_import *import);

/* show_import.c */

/* Prints the notes as comments, then the settings as YAML. */
void show_nhc_settings(FILE *out, const struct nhc_import *import);

/* Prints a summary, the lines left out and the differences. Each row begins with `margin`. */
void show_nhc_notes(FILE *out, const struct nhc_import *import, const char *margin);
