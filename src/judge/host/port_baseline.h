/* SPDX-License-Identifier: Apache-2.0 */
/* port_baseline: stores which ports of a watched node have been up, and at what rate. A port is
 * identified by its PCI address and port number, because udev or a new kernel can rename it. */
#pragma once

#include "judge/host/baseline.h"

struct baseline_name port_baseline_name(const struct host_item *port);

struct baseline_port {
    const char *kind;               /* rdma, ethernet or transient */
    char place[BASELINE_NAME_SIZE]; /* its address; empty if only the name is known */
    char name[BASELINE_NAME_SIZE];  /* its most recent name */
};

/* Whether the baseline belongs to a port that is not in the observation. If so, fills *out. */
bool port_baseline_is_missing(const struct judge_step *step, const struct baseline *baseline,
                              struct baseline_port *out);

/* Moves the baseline of each missing port to the same port under its new name or address, if there
 * is such a port. Call it before the ports are judged. */
void port_baseline_follow_renames(const struct judge_step *step);
