/* SPDX-License-Identifier: Apache-2.0 */
/* show_episodes: writes stall episodes as CSV (RFC 4180) and JSON, in UTC. An unknown end is an
 * empty cell, or null. Text that a spreadsheet would run as a formula gets a leading apostrophe. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "model/episode.h"

void show_episode_header(FILE *out);
void show_episode(FILE *out, const struct episode *episode);

/* An object with the CSV's columns as keys, plus "rule". The caller owns the result. */
json_t *episode_json(const struct episode *episode);
