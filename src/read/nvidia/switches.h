/* SPDX-License-Identifier: Apache-2.0 */
/* switches: whether this node manages NVSwitches, and so must run Fabric Manager. */
#pragma once

#include "read/host/host_source.h"

enum switches {
    SWITCHES_NONE,          /* or in trays that manage themselves, as with GB200 and GB300 */
    SWITCHES_ON_BUS,        /* up to HGX H200, they are PCI devices of NVIDIA's driver */
    SWITCHES_BEHIND_BRIDGE, /* on HGX B200 and B300, functions of a ConnectX card manage them */
};

enum switches switches_find(const struct host_source *source);

/* Whether this node has those functions. It asks each card's firmware, which is slow. */
bool switches_have_bridge(const struct host_source *source);
