/* SPDX-License-Identifier: Apache-2.0 */
/* port_baseline: which ports a watched node has had up, and at what rate. A port is known by its
 * PCI address and port number, because udev or a new kernel can change its name. */
#pragma once

#include "judge/host/baseline.h"

struct baseline_name port_baseline_name(const struct host_item *port);

struct baseline_port {
    const char *kind;               /* rdma, ethernet or transient */
    char place[BASELINE_NAME_SIZE]; /* empty if it is known by name alone */
    char name[BASELINE_NAME_SIZE];  /* that it last had */
};

/* Whether the baseline is of a port that is not in the observation. If so, fills *out. */
bool port_baseline_is_missing(const struct judge_step *step, const struct baseline *baseline,
                              struct baseline_port *out);

/* Gives each such baseline to the port that is the same one under a new name or address, if there
 * is one. Call it before the ports are judged. */
void port_baseline_follow_renames(const struct judge_step *step);
