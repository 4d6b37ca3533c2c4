/* SPDX-License-Identifier: Apache-2.0 */
/* The kinds of failure that a drill can simulate. */
#include "drill/drill_agent.h"

static const struct drill_kind kinds[] = {
    {"gpu-lost", RULE_GPU_LOST},           {"xid", RULE_XID},
    {"driver-hang", RULE_GPU_PROBE_STUCK}, {"link-down", RULE_PORT_DOWN, "drill0"},
    {"stall", RULE_FS_STALL, "/drill"},
};

const struct drill_kind *drill_kind_find(const char *name)
{
    for (size_t i = 0; i < ARRAY_LEN(kinds); i++)
        if (strcmp(kinds[i].name, name) == 0)
            return &kinds[i];
    return NULL;
}
