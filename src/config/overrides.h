/* SPDX-License-Identifier: Apache-2.0 */
/* overrides: the settings that a command was given, where they bear on the verdict and differ from
 * the running agent's. The command sends only digests, so the agent never holds a caller's paths or
 * commands. The caller owns each JSON result. */
#pragma once

#include "config/run_config.h"

/* Digests of what was given by --set, --config or the environment; or NULL for nothing. */
json_t *overrides_describe(const struct run_config *given);

/* In the agent: an object whose keys name those that differ from its own. A command that differs is
 * also there by itself, as "commands/NAME". */
json_t *overrides_compare(const struct run_config *agent, const json_t *described);

/* In the agent: its own values, without the text of its commands or its URLs. */
json_t *overrides_export(const struct run_config *agent);

/* Makes a site of the exported values, but for those in `differing`, which may be NULL. They come
 * from `given`, as does all that has no bearing on a verdict. Clear *out whatever the result. */
int overrides_merge(const struct run_config *given, const json_t *exported, const json_t *differing,
                    struct run_config *out, struct error *err);

bool overrides_have(const json_t *differing, enum setting_id id);
bool overrides_have_command(const json_t *differing, const json_t *command);

/* "gpu.expect, mounts". The caller owns it. */
char *overrides_list(const json_t *differing);
