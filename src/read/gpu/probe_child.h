/* SPDX-License-Identifier: Apache-2.0 */
/* probe_child: the child's side of a probe. It reads every GPU on each request, and forwards the
 * driver's events. */
#pragma once

/* A program that probes must call this first. It does not return in a probe's child. */
void probe_serve_if_child(int argc, char **argv);

/* Followed by the library, the root, the driver's root, and a lock file or "". */
#define PROBE_COMMAND "internal-probe"
