/* SPDX-License-Identifier: Apache-2.0 */
/* show_episodes: stall episodes as CSV (RFC 4180) and JSON, with times in UTC. An end that is not known
 * is an empty cell, or null. Text that a spreadsheet would run is written after an apostrophe. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "model/episode.h"

void show_episode_header(FILE *out);
void show_episode(FILE *out, const struct episode *episode);

/* The CSV's columns as keys, and the rule. The caller owns the result. */
json_t *episode_json(const struct episode *episode);
