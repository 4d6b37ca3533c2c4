/* SPDX-License-Identifier: Apache-2.0 */
/* groups: settings for some of the nodes, so that one file serves a mixed cluster. */
#pragma once

#include "config/settings.h"

/* Applies, in order, each group that has this node. Its lists add to those in force, where an entry
 * of the same name adds to that entry; its other settings replace them. --set outranks it. */
void groups_apply(struct settings *settings);
