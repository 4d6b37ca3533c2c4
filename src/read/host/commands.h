/* SPDX-License-Identifier: Apache-2.0 */
/* commands: runs one of the site's own commands. */
#pragma once

#include "read/host/host_source.h"

/* In a child of its own, which ends the command's whole process group at its deadline. If that
 * will not die, the child stays for as long, and so keeps its turn from the next. */
void command_run(const json_t *entry, const char *node, struct host_item *item);
