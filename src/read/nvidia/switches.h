/* SPDX-License-Identifier: Apache-2.0 */
/* switches: whether this node manages NVSwitches, and so must run Fabric Manager. */
#pragma once

#include "read/host/host_source.h"

bool switches_need_manager(const struct host_source *source, bool is_thorough);
