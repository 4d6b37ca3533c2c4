/* SPDX-License-Identifier: Apache-2.0 */
/* groups: applies settings to some nodes only, so that one file can serve a mixed cluster. */
#pragma once

#include "config/settings.h"

/* Applies, in order, each group that includes this node. A group's lists of entries are added to
 * the current lists, and entries with the same name are merged. Its other settings replace the
 * current values. A value from --set is never changed. */
void groups_apply(struct settings *settings);
