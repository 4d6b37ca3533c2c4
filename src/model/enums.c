/* SPDX-License-Identifier: Apache-2.0 */
#include "model/enums.h"

#include <stddef.h>

const char *const status_names[] = {"healthy", "degraded", "unknown", "unhealthy", NULL};
const char *const remedy_names[] = {"none",    "rerun",   "reset-gpu", "reboot",
                                    "inspect", "replace", NULL};
const char *const finding_state_names[] = {"history", "silenced", "probation", "active", NULL};
const char *const source_names[] = {
    "kernel_log", "pci",           "nvml",   "gpu_metrics", "pcie",     "network", "memory",
    "disks",      "sensors",       "mounts", "services",    "commands", "agent",   "history",
    "kubernetes", "device_plugin", "slurm",  "jobs",        "fleet",    NULL};
const char *const approval_names[] = {"unasked", "held-back", "covered", "granted", NULL};
const char *const driver_work_names[] = {"at-rest", "installing", "changing", NULL};
const char *const operator_command_names[] = {"clear",  "silence", "pause",
                                              "resume", "accept",  NULL};
const char *const coverage_state_names[] = {"unused", "ok", "absent", "blind", NULL};
const char *const repair_phase_names[] = {"none",      "waiting",   "claiming", "evicting",
                                          "resetting", "rebooting", "proving",  NULL};
const char *const repair_result_names[] = {"none", "done", "failed", "not-taken", NULL};
const char *const proof_names[] = {"none", "owed", "failed", "passed", NULL};
