/* SPDX-License-Identifier: Apache-2.0 */
/* commands: runs one of the site's own commands. */
#pragma once

#include "read/host/host_source.h"

/* Call it in a separate child. At the deadline it kills the command's whole process group. It
 * returns only when all those processes have ended, so the child's lock keeps another run from
 * starting beside a stuck one. */
void command_run(const json_t *entry, const char *node, struct host_item *item);
