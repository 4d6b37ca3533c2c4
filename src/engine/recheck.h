/* SPDX-License-Identifier: Apache-2.0 */
/* recheck: judges a snapshot of the agent by a caller's settings, in the caller's process. What the
 * agent has not read is read here, with the caller's rights. Nothing is saved. */
#pragma once

#include "engine/agent_state.h"

struct recheck {
    struct monitor *monitor; /* has the result */

    const struct run_config *given;
    const json_t *differing; /* from overrides_compare() */
    struct agent_state agent_state;
    struct run_config agent, merged;
};

/* Borrows its arguments. Fails with -ENOTSUP, naming the setting, if one could change the verdict
 * and cannot be applied. Clear *recheck, which must be zeroed, whatever the result. */
int recheck_run(struct recheck *recheck, const struct run_config *given, const json_t *differing,
                const json_t *agent_state, struct error *err);
void recheck_clear(struct recheck *recheck);

/* Two of its steps. The first judges the kernel log's findings, and fails likewise; the second, the
 * rest of the node. */
int recheck_log(struct recheck *recheck, struct error *err);
void recheck_host(struct recheck *recheck);
