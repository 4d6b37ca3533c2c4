/* SPDX-License-Identifier: Apache-2.0 */
/* history: prints events and explanations as text. They may come from a file, so they are not
 * trusted. */
#pragma once

#include <jansson.h>
#include <stdio.h>

void show_events(FILE *out, const json_t *events, const char *indent);

/* `explanation` is the answer to "explain", with the "events" of its target added. */
void show_explanation(FILE *out, const json_t *explanation);
