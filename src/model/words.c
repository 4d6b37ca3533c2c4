/* SPDX-License-Identifier: Apache-2.0 */
#include "model/words.h"

#include <stddef.h>

const char *const status_names[] = {"healthy", "degraded", "unknown", "unhealthy", NULL};
const char *const remedy_names[] = {"none",    "rerun",   "reset-gpu", "reboot",
                                    "inspect", "replace", NULL};
const char *const finding_state_names[] = {"history", "silenced", "probation", "active", NULL};
const char *const source_names[] = {"kernel_log", "pci", "nvml", "agent", "history", NULL};
const char *const order_names[] = {"clear", "silence", "pause", "resume", "accept", NULL};
const char *const coverage_state_names[] = {"unused", "ok", "absent", "blind", NULL};
