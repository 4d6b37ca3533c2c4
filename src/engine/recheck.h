/* SPDX-License-Identifier: Apache-2.0 */
/* recheck: judges a copy of the agent's state with the caller's settings, in the caller's process.
 * Anything that the agent has not read is read here, with the caller's rights. Nothing is saved. */
#pragma once

#include "engine/agent_state.h"

struct recheck {
    struct monitor *monitor; /* has the result */

    const struct run_config *given;
    const json_t *differing; /* from overrides_compare() */
    struct agent_state agent_state;
    struct run_config agent, merged;
};

/* Borrows its arguments. Fails with -ENOTSUP, and names the setting, if a setting could change the
 * verdict but cannot be applied. *recheck must be zeroed. Clear it even after a failure. */
int recheck_run(struct recheck *recheck, const struct run_config *given, const json_t *differing,
                const json_t *agent_state, struct error *err);
void recheck_clear(struct recheck *recheck);
