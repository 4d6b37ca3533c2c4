/* SPDX-License-Identifier: Apache-2.0 */
/* overrides: finds the settings of a command that affect the verdict and differ from the running
 * agent's. The command sends only digests, so the agent never receives a caller's paths or
 * commands. The caller owns each JSON result. */
#pragma once

#include "config/run_config.h"

/* Returns digests of the settings from --set, --config or the environment; or NULL if none. */
json_t *overrides_describe(const struct run_config *given);

/* For the agent: returns an object with a key for each setting that differs from the agent's. Each
 * command that differs also has its own key, "commands/NAME". */
json_t *overrides_compare(const struct run_config *agent, const json_t *described);

/* For the agent: returns its own values, without the text of its commands or its URLs. */
json_t *overrides_export(const struct run_config *agent);

/* Builds a configuration from the agent's exported values. The settings in `differing`, which may
 * be NULL, and those that do not affect a verdict come from `given` instead. Clear *out even after
 * a failure. */
int overrides_merge(const struct run_config *given, const json_t *exported, const json_t *differing,
                    struct run_config *out, struct error *err);

bool overrides_have(const json_t *differing, enum setting_id id);
bool overrides_have_command(const json_t *differing, const json_t *command);

/* Returns the keys as text, such as "gpu.expect, mounts". The caller frees it. */
char *overrides_list(const json_t *differing);
