/* SPDX-License-Identifier: Apache-2.0 */
/* cmd_check: prints this node's report, for the commands check and bundle. */
#pragma once

#include "config/run_config.h"
#include "show/report.h"

/* Asks the agent, or checks the node if no agent runs. Returns the status. Fails if a setting
 * cannot be applied to the agent's state. */
int show_this_node(FILE *out, const struct run_config *config, enum report_format format,
                   struct error *err);
