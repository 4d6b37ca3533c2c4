/* SPDX-License-Identifier: Apache-2.0 */
/* show_replay: the report of a replay, for people. */
#pragma once

#include <jansson.h>
#include <stdio.h>

/* All text in `report` is printable. */
void show_replay(FILE *out, const json_t *report);
