/* SPDX-License-Identifier: Apache-2.0 */
/* import: reads an LBNL NHC configuration into settings that do the same. It runs none of it. Each
 * line is either translated whole, perhaps with differences, or left out with a reason. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/span.h"

enum {
    NHC_FILE_MAX = 1024 * 1024,
    NHC_LINES_MAX = 2000, /* besides comments and blank lines */
    NHC_LINE_MAX = 4096,
};

/* Its text is printable. Settings are objects with dotted keys. */
struct nhc_import {
    json_t *common;      /* the settings of every node */
    json_t *groups;      /* each `nodes`, to its settings */
    json_t *left_out;    /* {"line", "text", "why"} for each line that is not translated */
    json_t *differences; /* each sentence, to the numbers of the lines that it is about */
    size_t translated;
};

/* Fails for a text that has no checks or too many lines. Clear *out either way. */
int nhc_import(struct span text, struct nhc_import *out, struct error *err);

void nhc_import_clear(struct nhc_import *import);
