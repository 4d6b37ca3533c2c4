/* SPDX-License-Identifier: Apache-2.0 */
/* cmd_check: this node's report, from whoever can best give it. */
#pragma once

#include "config/run_config.h"
#include "show/report.h"

/* Asks the agent; or else checks, with the stored state if there is one. Returns the status; or
 * fails if a setting cannot be applied beside the agent. */
int show_this_node(FILE *out, const struct run_config *config, enum report_format format,
                   struct error *err);
