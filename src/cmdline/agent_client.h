/* SPDX-License-Identifier: Apache-2.0 */
/* agent_client: puts a request to the node's agent or, where none runs, to its stored state. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "engine/recheck.h"

/* Adds the settings that the command was given. If any that bears on a verdict differs from the
 * agent's, then with `recheck` the answer is one for ask_recheck(); and without, it is the agent's
 * own, with a warning that names them. */
void ask_add_settings(json_t *request, const struct run_config *config, bool recheck);

/* Returns 0 if the answer is an ordinary one, 1 with the result in *out, or an error as
 * recheck_run() does. *out borrows from the answer. */
int ask_recheck(const struct run_config *config, const json_t *answer, struct recheck *out,
                struct error *err);

/* Sends a request, whose answers are then read from *out. Fails with -ENOENT if no agent runs. */
int ask_agent(const struct run_config *config, const json_t *request, FILE **out,
              struct error *err);

/* The caller owns *out. An answer that is an error becomes one, and one from a history that is
 * behind is warned of. */
int ask_receive(FILE *agent, json_t **out, struct error *err);
void ask_close(FILE **agent); /* accepts a pointer to NULL */

/* Both steps, for a request that has one answer. */
int ask_agent_once(const struct run_config *config, const json_t *request, json_t **out,
                   struct error *err);

/* The same; or if no agent runs, of the stored state. */
int ask(const struct run_config *config, const json_t *request, json_t **out, struct error *err);

/* The explanation of `target`, or of every finding if it is NULL, with its latest events. */
int ask_explanation(const struct run_config *config, const char *target, json_t **out,
                    struct error *err);
