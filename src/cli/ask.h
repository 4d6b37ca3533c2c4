/* SPDX-License-Identifier: Apache-2.0 */
/* ask: puts a request to the node's agent or, where none runs, to its stored state. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "config/site.h"

/* Sends a request, whose answers are then read from *out. Fails with -ENOENT if no agent runs. */
int ask_agent(const struct site *site, const json_t *request, FILE **out, struct error *err);

/* The caller owns *out. An answer that is an error becomes one, and one from a history that is
 * behind is warned of. */
int ask_receive(FILE *agent, json_t **out, struct error *err);
void ask_close(FILE **agent); /* accepts a pointer to NULL */

/* Both steps, for a request that has one answer. */
int ask_agent_once(const struct site *site, const json_t *request, json_t **out, struct error *err);

/* The same; or if no agent runs, of the stored state. */
int ask(const struct site *site, const json_t *request, json_t **out, struct error *err);

/* The explanation of `target`, or of every finding if it is NULL, with its latest events. */
int ask_explanation(const struct site *site, const char *target, json_t **out, struct error *err);
