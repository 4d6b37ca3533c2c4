/* SPDX-License-Identifier: Apache-2.0 */
/* show_replay: prints the report of a replay as text. */
#pragma once

#include <jansson.h>
#include <stdio.h>

/* All text in `report` must be printable. */
void show_replay(FILE *out, const json_t *report);
