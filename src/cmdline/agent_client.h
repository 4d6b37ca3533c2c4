/* SPDX-License-Identifier: Apache-2.0 */
/* agent_client: sends a request to the node's agent. If no agent runs, it answers the request from
 * the history. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "engine/recheck.h"

/* Adds the command's settings to the request. If one that affects verdicts differs from the
 * agent's, the result depends on `recheck`. With it, pass the answer to ask_recheck(). Without it,
 * the agent's settings apply and a warning names the differences. */
void ask_add_settings(json_t *request, const struct run_config *config, bool recheck);

/* Returns 0 if the answer is an ordinary one, 1 with the result in *out, or an error as
 * recheck_run() does. *out borrows from the answer. */
int ask_recheck(const struct run_config *config, const json_t *answer, struct recheck *out,
                struct error *err);

/* Sends a request, whose answers are then read from *out. Fails with -ENOENT if no agent runs. */
int ask_agent(const struct run_config *config, const json_t *request, FILE **out,
              struct error *err);

/* The caller owns *out. Fails if the answer is an error. Prints a warning if the answer says that
 * the history is not up to date. */
int ask_receive(FILE *agent, json_t **out, struct error *err);
void ask_close(FILE **agent); /* accepts a pointer to NULL */

/* ask_agent() and ask_receive(), for a request that has one answer. */
int ask_agent_once(const struct run_config *config, const json_t *request, json_t **out,
                   struct error *err);

/* The same, but it uses the history if no agent runs. */
int ask(const struct run_config *config, const json_t *request, json_t **out, struct error *err);

/* The explanation of `target`, or of every finding if it is NULL, with its latest events. */
int ask_explanation(const struct run_config *config, const char *target, json_t **out,
                    struct error *err);
